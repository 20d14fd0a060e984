import codecs
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import exports
from cddmsl.cli.main import main
from cddmsl.common.errors import InputError
from cddmsl.datasets.checking import check_set
from cddmsl.datasets.formats import archives
from cddmsl.datasets.ledger import LEDGER
from cddmsl.datasets.sets import load_set, unlabelled_images
from cddmsl.datasets.subsets import list_text
from layouts import Box, Picture, pictures, write, write_coco, write_folder, write_voc, write_yolo

NAMES = ["person", "car"]
TRAIN, VAL = pictures(3), pictures(2, seed=1)
every_export = pytest.mark.parametrize("writer", exports.WITH_SPLITS + exports.WHOLE)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def export(writer, root):
    """Return the pictures that testing takes."""
    with_splits = writer in exports.WITH_SPLITS
    writer(root, {"Train": TRAIN, "Validation": VAL} if with_splits else TRAIN, NAMES)
    return VAL if with_splits else TRAIN


def read(path, role="train", **options):
    loaded = load_set({"path": path, **options}, role)
    return {
        record.image.stem: sorted(
            Box(loaded.classes[label], *box.round(4).tolist())
            for box, label in zip(record.boxes, record.labels, strict=True)
        )
        for record in loaded.records
    }


def drawn(scene):
    return {picture.stem: sorted(picture.boxes) for picture in scene}


def zipped(folder):
    return Path(shutil.make_archive(str(folder), "zip", folder))


@every_export
@pytest.mark.parametrize("form", ["folder", "zip", "wrapped zip"])
def test_an_export_gives_the_boxes_that_were_drawn(tmp_path, writer, form):
    path = tmp_path / "export"
    tested = export(writer, path / "my set" if form == "wrapped zip" else path)
    path = path if form == "folder" else zipped(path)
    assert (read(path), read(path, "test")) == (drawn(TRAIN), drawn(tested))
    findings = check_set(path)
    assert (findings.images, findings.problems, findings.warnings) == (len(drawn(TRAIN + tested)), [], [])


@every_export
def test_an_export_as_windows_saves_it(tmp_path, writer):
    export(writer, tmp_path)
    for file in [file for file in tmp_path.rglob("*") if file.is_file()]:
        if file.suffix != ".jpg":
            file.write_bytes(codecs.BOM_UTF8 + file.read_text().replace("\n", " \r\n\r\n").encode())
        file.rename(file.with_suffix(file.suffix.upper()))
    assert read(tmp_path) == drawn(TRAIN)


@every_export
def test_the_images_of_any_export_may_lie_elsewhere(tmp_path, writer, capsys):
    root, photos = tmp_path / "a/b/export", tmp_path / "photos"
    tested = export(writer, root)
    photos.mkdir()
    for image in list(root.rglob("*.jpg")):
        image.rename(photos / image.name)
    assert check_set(root).problems
    assert (read(root, images=photos), read(root, "test", images=photos)) == (drawn(TRAIN), drawn(tested))
    assert main(["check", str(root), "--images", str(photos), "--json"]) == 0
    assert sum(json.loads(capsys.readouterr().out)["boxes"].values()) == 2 * len(drawn(TRAIN + tested))


@pytest.mark.parametrize("writer", [exports.labelme, exports.labelimg_yolo, exports.fiftyone_voc])
def test_a_neighbouring_image_folder_is_found_unless_two_fit(tmp_path, writer):
    writer(tmp_path / "written", TRAIN, NAMES)
    root = tmp_path / "set"
    for file in [file for file in (tmp_path / "written").rglob("*") if file.is_file()]:
        (folder := root / ("day" if file.suffix == ".jpg" else "boxes")).mkdir(parents=True, exist_ok=True)
        file.rename(folder / file.name)
    assert read(root) == read(root / "boxes") == drawn(TRAIN)
    shutil.copytree(root / "day", root / "night")
    assert "--images" in check_set(root / "boxes").problems[0]


def test_splits_may_use_the_same_file_names_and_be_asked_for_by_role(tmp_path):
    other = [Picture(picture.stem, picture.pixels, picture.boxes[:1]) for picture in TRAIN]
    for writer in (exports.cvat_xml, exports.cvat_coco, exports.cvat_ultralytics, exports.cvat_yolo):
        writer(root := tmp_path / writer.__name__, {"Test": other, "Train": TRAIN, "validation": VAL}, NAMES)
        assert [read(root, split=split) for split in ("test", "val", "train")] == [*map(drawn, (other, VAL, TRAIN))]
        assert "Test" in str(load_set({"path": root, "split": "test"}, "test").records[0].image.relative_to(root))


@pytest.mark.parametrize("writer", exports.WITH_SPLITS)
def test_subsets_without_a_role_are_read_together(tmp_path, writer):
    writer(tmp_path, {"north": TRAIN, "south": VAL}, NAMES)
    assert read(tmp_path) == drawn(TRAIN + VAL)


def test_a_folder_of_several_sets_is_not_one_set_and_predictions_in_it_are_no_labels(tmp_path):
    for name, scene in (("day", TRAIN), ("night", VAL)):
        write_yolo(tmp_path / "sets" / name, scene)
    assert all(name in check_set(tmp_path / "sets").problems[0] for name in ("day", "night"))
    results = write_coco(write_folder(tmp_path / "photos", TRAIN) / "results", TRAIN).parents[1]
    written = [file for file in results.rglob("*") if file.is_file()]
    lines = [json.dumps([str(file.relative_to(results)), file.stat().st_size, 0]) for file in written]
    write(results / LEDGER, "\n".join(lines))
    findings = check_set(tmp_path / "photos")
    assert (findings.images, findings.boxes, findings.problems) == (len(TRAIN), {}, [])


def test_a_loose_label_file_does_not_hide_the_sets_beside_it(tmp_path):
    root = tmp_path / "sets"
    exports.fiftyone_coco(root, TRAIN, NAMES)
    assert read(root) == drawn(TRAIN)
    for name in ("source", "val"):
        write_coco(root / name, VAL)
    for path in (root, tmp_path):
        with pytest.raises(InputError, match=r"source .*val .*labels\.json"):
            read(path)
    assert (read(root / "labels.json"), read(root / "val")) == (drawn(TRAIN), drawn(VAL))


def test_an_empty_training_file_is_not_replaced_by_the_validation_split(tmp_path):
    export(exports.cvat_datumaro, tmp_path)
    with pytest.raises(InputError, match=r"Train\.json"):
        read(write(tmp_path / "annotations/Train.json", "").parents[1])


def test_a_copy_of_a_label_file_counts_once_until_the_two_differ(tmp_path):
    copy = write_coco(tmp_path, TRAIN, "default")
    first = write(tmp_path / "instances.json", copy.read_text())
    (tmp_path / "default").rename(tmp_path / "images")
    assert (read(tmp_path), check_set(tmp_path).warnings) == (drawn(TRAIN), [])
    write(copy, copy.read_text().replace("car", "van"))
    assert str(first) in check_set(tmp_path).problems[0]


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    exports.labelme(tmp_path, pictures(2, ("Ba\u0308r", "B\u00e4r")), [])
    assert check_set(tmp_path).boxes == {"B\u00e4r": 4}


def test_voc_files_in_subfolders_keep_their_own_images(tmp_path):
    first, second = (Picture(stem, p.pixels, p.boxes) for stem, p in zip(("f0", "camA/f0"), TRAIN, strict=False))
    exports.cvat_voc(tmp_path, {"Train": [first], "Validation": [second]}, NAMES)
    for role, picture in (("train", first), ("test", second)):
        assert load_set({"path": tmp_path}, role).records[0].image == tmp_path / f"JPEGImages/{picture.stem}.jpg"
        assert read(tmp_path, role) == {"f0": sorted(picture.boxes)}
    shutil.rmtree(tmp_path / "ImageSets")
    assert len(load_set({"path": tmp_path}, "train").records) == 2
    shutil.rmtree(tmp_path / "JPEGImages/camA")
    assert "f0.xml" in check_set(tmp_path).problems[0]


def coco(**fields):
    item = {"image_id": 0, "category_id": 1, **fields}
    images = [{"id": 0, "file_name": "a.jpg", "width": 400, "height": 400}]
    return "instances.json", {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": [item]}


def cvat(shape):
    return "annotations.xml", f'<annotations><image name="a.jpg"><tag label="day"/>{shape}</image></annotations>'


def labelme(kind, *points):
    return "a.json", {"shapes": [{"label": "car", "shape_type": kind, "points": points}]}


def label_studio(**value):
    return "tasks.json", [{"image": "a.jpg", "label": [{"original_width": 400, "original_height": 400, **value}]}]


VOC_TURNED = (
    "<annotation><object><name>car</name><bndbox><xmin>101</xmin><ymin>191</ymin><xmax>300</xmax><ymax>210</ymax>"
    "</bndbox><attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes></object>"
    "</annotation>"
)
UPRIGHT = (190, 100, 210, 300)


@pytest.mark.parametrize(
    "labels, box",
    [
        (coco(bbox=[100, 190, 200, 20], attributes={"rotation": 90.0}), UPRIGHT),
        (coco(bbox=[190, 100, 210, 300], bbox_mode=0), UPRIGHT),
        (coco(bbox=[190, 100, 20, 200], bbox_mode="BoxMode.XYWH_ABS"), UPRIGHT),
        (coco(bbox=[0.475, 0.25, 0.05, 0.5], bbox_mode=3), UPRIGHT),
        (coco(bbox=[200, 200, 200, 20, 90], bbox_mode=4), UPRIGHT),
        (coco(bbox=[], segmentation=[[190, 100, 195, 105, 191, 120], [200, 200, 210, 300, 205, 250]]), UPRIGHT),
        (coco(segmentation={"size": [400, 400], "counts": [402, 3, 397, 3, 159195]}), (1, 2, 3, 5)),
        (("a.xml", VOC_TURNED), UPRIGHT),
        (cvat('<box label="car" xtl="100" ytl="190" xbr="300" ybr="210" rotation="270"/>'), UPRIGHT),
        (cvat('<ellipse label="car" cx="200" cy="200" rx="100" ry="10" rotation="90"/>'), UPRIGHT),
        (cvat('<polygon label="car" points="190,100;210,150;200,300"/>'), UPRIGHT),
        (cvat('<mask label="car" rle="0, 4000" left="190" top="100" width="20" height="200"/>'), UPRIGHT),
        (labelme("polygon", [190, 100], [210, 150], [200, 300]), UPRIGHT),
        (labelme("circle", [50, 60], [53, 64]), (45, 55, 55, 65)),
        (label_studio(x=52.5, y=25, width=50, height=5, rotation=90, rectanglelabels=["car"]), UPRIGHT),
        (label_studio(points=[[47.5, 25], [52.5, 30], [50, 75]], polygonlabels=["car"]), UPRIGHT),
        (label_studio(x=50, y=50, radiusX=2.5, radiusY=25, ellipselabels=["car"]), UPRIGHT),
    ],
)
def test_a_shape_gives_its_upright_bounds(tmp_path, labels, box):
    write(tmp_path / "a.jpg", np.zeros((400, 400, 3), np.uint8))
    write(tmp_path / labels[0], labels[1])
    assert read(tmp_path) == {"a": [Box("car", *box)]}


@pytest.mark.parametrize(
    "labels, cause",
    [
        (coco(bbox=[0.1, 0.2, 0.3, 0.4]), "fractions"),
        (coco(bbox=[200, 100, 390, 300]), "corners"),
        (coco(bbox=[1, 2, 3, 4], bbox_mode=9), "bbox_mode"),
        (("a.txt", "0 0.5 0.5 0.2 0.2"), "classes.txt"),
        (("annotations.xml", "<annotations><track/></annotations>"), "CVAT for images"),
        (("a.txt", "Car 0.00 0 -1.57 599.41 156.40 629.75 189.25"), "a.txt"),
        (("via.json", {"a.jpg1": {"regions": []}}), "via.json"),
    ],
)
def test_labels_that_cannot_be_read_are_a_problem_with_a_cause(tmp_path, labels, cause):
    write(tmp_path / "a.jpg", np.zeros((400, 400, 3), np.uint8))
    write(tmp_path / labels[0], labels[1])
    assert cause in check_set(tmp_path).problems[0]


def test_label_files_beside_those_that_were_read_are_named(tmp_path):
    write_yolo(tmp_path, TRAIN)
    (tmp_path / f"labels/train/{TRAIN[0].stem}.txt").unlink()
    strays = [write(tmp_path / f"labels/train/{TRAIN[0].stem}.xml", VOC_TURNED), write_coco(tmp_path / "old", VAL)]
    assert read(tmp_path) == drawn(TRAIN[1:])
    assert all(str(stray) in str(check_set(tmp_path).warnings) for stray in strays)


def test_a_skipped_label_studio_task_is_not_an_image_without_objects(tmp_path):
    exports.label_studio_json(tmp_path, TRAIN, NAMES)
    (file,) = tmp_path.glob("*.json")
    tasks = json.loads(file.read_text())
    tasks[0]["annotations"] = [{"result": [], "was_cancelled": True}]
    tasks[1]["annotations"] *= 2
    assert read(write(file, tasks)) == drawn(TRAIN[1:])


def test_image_lists_and_unlabelled_zips_outlive_the_cache(tmp_path, monkeypatch):
    write_voc(tmp_path / "set/inner", TRAIN)
    path, plain = zipped(tmp_path / "set"), zipped(write_folder(tmp_path / "night", VAL))
    held = write(tmp_path / "held.json", list_text(path, [load_set({"path": path}, "train").records[0].image]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    assert (read(path, only=held), read(path, without=held)) == (drawn(TRAIN[:1]), drawn(TRAIN[1:]))
    with ThreadPoolExecutor(4) as pool:
        for images in pool.map(unlabelled_images, [{"path": plain}] * 4):
            assert [image.read_bytes() for image in images] == [
                f.read_bytes() for f in sorted(tmp_path.glob("night/*"))
            ]


@pytest.mark.parametrize("name", ["../a.txt", "/a.txt", "b\\..\\..\\a.txt", "C:/a.txt"])
def test_a_zip_entry_may_not_leave_the_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(name, "text")
    with pytest.raises(InputError, match="outside"):
        read(tmp_path / "set.zip")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ENTRIES"])
def test_a_zip_past_a_limit_or_damaged_is_refused_and_leaves_nothing(tmp_path, monkeypatch, limit):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = zipped(write_folder(tmp_path / "set", TRAIN))
    with monkeypatch.context() as patch:
        patch.setattr(archives, limit, 2)
        assert "limit" in check_set(path).problems[0]
    content = path.read_bytes()
    path.write_bytes(content[:-1000] + bytes(100) + content[-900:])
    assert "cannot be unpacked" in check_set(path).problems[0]
    assert not list(tmp_path.glob("cache/**/*.jpg"))
