from dataclasses import replace

import cv2
import pytest
import torch
from mmengine.registry import init_default_scope
from PIL import ExifTags, Image

import layouts
from cddmsl.common.errors import InputError
from cddmsl.datasets.pairs import PairDataset
from cddmsl.datasets.sampler import Draw

PIPELINE = [
    dict(type="RandomChoiceResize", scales=[(300, 64), (300, 96), (300, 128)], keep_ratio=True, backend="pillow"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
PICTURES = layouts.pictures(3)


def dataset(root, twins, pictures=PICTURES, **settings):
    init_default_scope("mmdet")
    labelled = {"one": {"path": str(layouts.write_coco(root / "labelled", pictures))}}
    return PairDataset(labelled, PIPELINE, ["car", "person"], twins=twins, **settings)


def folder_twins(root, name="{}_fake.png", change=lambda pixels: 255 - pixels, pictures=PICTURES, **settings):
    for picture in pictures:
        stored = cv2.imdecode(cv2.imencode(".jpg", picture.pixels)[1], cv2.IMREAD_COLOR)
        layouts.write(root / "twins" / name.format(picture.stem), change(stored))
    return {"fake": dict(type="FolderTwins", path=str(root / "twins"), suffix="_fake") | settings}


def test_both_views_and_the_boxes_share_their_geometry(tmp_path):
    folder_twins(tmp_path, "{}_real.png", lambda pixels: pixels * 0)
    pairs, seen = dataset(tmp_path, folder_twins(tmp_path, "deeper/{}_FAKE.PNG")), set()
    for step in range(60):
        item = pairs[Draw(step % 3, step, 0)]
        sample = item["data_samples"]
        seen.add((sample.img_shape, sample.flip))
        assert (item["inputs"].int() + item["twins"] - 255).abs().max() <= 2
        for x1, y1, x2, y2 in sample.gt_instances.bboxes.tensor.round().int().tolist():
            assert item["inputs"][:, y1:y2, x1:x2].float().mean() > 100  # The objects are bright on dark noise.
    assert len(seen) == 6


def test_no_twin_is_decoded_in_burn_in_and_the_source_is_unaffected(tmp_path):
    twins = folder_twins(tmp_path)
    early, late = dataset(tmp_path, twins), dataset(tmp_path, twins, joint_from=5)
    paired = early[Draw(0, 4, 0)]
    assert "twins" in late[Draw(0, 5, 0)]
    for file in (tmp_path / "twins").iterdir():
        file.unlink()
    alone = late[Draw(0, 4, 0)]
    assert "twins" not in alone
    assert torch.equal(alone["inputs"], paired["inputs"])


def test_each_step_draws_one_of_the_unlabelled_domains(tmp_path):
    twins = {
        str(level): folder_twins(tmp_path / str(level), change=lambda pixels, level=level: pixels * 0 + level)["fake"]
        for level in (10, 200)
    }
    pairs = dataset(tmp_path, twins | {"off": None})
    assert {int(pairs[Draw(0, step, 0)]["twins"].max()) for step in range(20)} == {10, 200}


def test_crowds_are_ignore_regions(tmp_path):
    crowded = replace(PICTURES[0], boxes=[*PICTURES[0].boxes, layouts.Box("car", 1, 1, 30, 30, "crowd")])
    sample = dataset(tmp_path, None, [crowded])[Draw(0, 0, 0)]["data_samples"]
    assert (sample.gt_instances.labels.tolist(), len(sample.ignored_instances)) == ([1, 0], 1)


def test_a_missing_twin_stops_the_start(tmp_path):
    with pytest.raises(InputError, match=rf"no twin for 1 of 3 .*{PICTURES[2].stem}_fake"):
        dataset(tmp_path, folder_twins(tmp_path, pictures=PICTURES[:2]))


def test_two_twins_for_one_source_are_refused(tmp_path):
    folder_twins(tmp_path, "{}_fake.jpg")
    with pytest.raises(InputError, match="several twins"):
        dataset(tmp_path, folder_twins(tmp_path))


def test_a_source_is_never_its_own_twin(tmp_path):
    with pytest.raises(InputError, match="its own twin"):
        dataset(tmp_path, {"same": dict(type="FolderTwins", path=str(tmp_path / "labelled"))})


@pytest.mark.parametrize(("size", "settings"), [((93, 66), {}), ((256, 256), {"resize": True})])
def test_twins_of_a_usable_size_are_resized(size, settings, tmp_path):
    twins = folder_twins(tmp_path, change=lambda pixels: cv2.resize(pixels, size), **settings)
    item = dataset(tmp_path, twins)[Draw(0, 0, 0)]
    assert item["twins"].shape == item["inputs"].shape


def test_twins_of_another_size_are_all_named(tmp_path):
    with pytest.raises(InputError, match=r"256x256, but its source is 96x64.*resize=True") as refusal:
        dataset(tmp_path, folder_twins(tmp_path, change=lambda pixels: cv2.resize(pixels, (256, 256))))
    assert len(refusal.value.args) == 3


def test_styled_twins_take_the_look_and_open_no_label(tmp_path):
    pale = [replace(picture, pixels=picture.pixels // 8 + 210) for picture in layouts.pictures(2, seed=1)]
    listing = layouts.write_voc(tmp_path / "art", pale)
    for label in (tmp_path / "art").rglob("*.xml"):
        label.write_text("<broken")
    item = dataset(tmp_path, {"art": dict(type="StyledTwins", path=str(listing))})[Draw(1, 0, 0)]
    assert 205 < item["twins"].float().mean() < 240
    assert (
        torch.corrcoef(torch.stack([item[view].float().mean(0).flatten() for view in ("inputs", "twins")]))[0, 1] > 0.9
    )


def test_a_twin_made_without_its_sources_mirror_flag_is_refused(tmp_path):
    init_default_scope("mmdet")
    labelled = {"path": str(layouts.write_coco(tmp_path / "labelled", PICTURES))}
    source, flag = next((tmp_path / "labelled").rglob(f"{PICTURES[0].stem}.*")), Image.Exif()
    flag[ExifTags.Base.Orientation] = 2
    Image.open(source).copy().save(source, exif=flag)
    twins = folder_twins(tmp_path)
    with pytest.raises(InputError, match=rf"{PICTURES[0].stem}_fake.png is mirrored") as refusal:
        PairDataset({"one": labelled}, PIPELINE, ["car", "person"], twins=twins)
    assert len(refusal.value.args) == 1
    assert len(PairDataset({"one": labelled | {"exif": False}}, PIPELINE, ["car", "person"], twins=twins)) == 3


def test_a_mosaic_keeps_every_box_on_its_object_in_both_views(tmp_path):
    pairs, counts = dataset(tmp_path, folder_twins(tmp_path), mosaic=dict(grids=[1, 2, 3], size=300)), set()
    for step in range(20):
        item = pairs[Draw(step % 3, step, 0)]
        boxes = item["data_samples"].gt_instances.bboxes.tensor
        counts.add(len(boxes) // len(PICTURES[0].boxes))
        assert (item["inputs"].int() + item["twins"] - 255).abs().max() <= 3
        for x1, y1, x2, y2 in boxes.round().int().tolist():
            assert item["inputs"][:, y1:y2, x1:x2].float().mean() > 100
    assert counts == {1, 4, 9}
