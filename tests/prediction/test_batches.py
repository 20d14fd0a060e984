"""Several jobs into one folder, with the user's corrections between them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
import yaml
from PIL import Image

from cddmsl.common.errors import InputError
from cddmsl.datasets.images import decode
from cddmsl.datasets.sets import load_set
from cddmsl.prediction.layout import Layout
from cddmsl.prediction.results import Detections
from cddmsl.prediction.saving import Saver
from cddmsl.prediction.sources import Reader

OUT = Path("out")
FILES = {"json": OUT / "detections.json", "coco": OUT / "instances.json", "yolo": OUT / "data.yaml"}
every_format = pytest.mark.parametrize("format", FILES)


@pytest.fixture(autouse=True)
def batches(tmp_path, monkeypatch):
    """A picture is known by its grey level."""
    monkeypatch.chdir(tmp_path)
    for name, grey in {"a/1.png": 10, "a/2.png": 20, "b/1.png": 30, "b/2.bmp": 40}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("L", (100, 50), grey).save(name)


def predict(inputs, format, classes=("car", "bus"), bottom=10, ready=lambda: None):
    """Each picture gets one box of the first class, whose right edge is its grey level."""

    def detect(pixels):
        return Detections([[0, 0, pixels[-1, -1, 0], bottom]], [0.5], classes[:1])

    layout, reader = Layout(map(Path, inputs.split()), OUT, format), Reader()
    ready()
    saver = Saver(layout, reader, classes)
    saver.save(reader.read(layout.files, detect))
    return saver.summary


def labelled(format, **source):
    """Grey level, class and bottom edge of each box, which must lie with its own picture."""
    if format == "json":
        entries = json.loads(FILES[format].read_text())
        return sorted((entry["boxes"][0][2], entry["labels"][0], entry["boxes"][0][3]) for entry in entries)
    read, found = load_set({"path": str(FILES[format].absolute()), **source}, "train"), []
    for record in read.records:
        for box, label in zip(record.boxes.round().tolist(), record.labels, strict=True):
            assert box[2] == decode(record.image)[-1, -1, 0]
            found.append((box[2], read.classes[label], box[3]))
    return sorted(found)


def correct_first_picture(format):
    """Move the bottom edge of its box to 25."""
    if format == "yolo":
        (OUT / "labels/1.txt").write_bytes(b"0 0.05 0.25 0.1 0.5\r\n")
        return
    content = json.loads(FILES[format].read_text())
    (content[0]["boxes"][0] if format == "json" else content["annotations"][0]["bbox"])[3] = 25
    FILES[format].write_text(json.dumps(content, indent=2), "utf-8-sig")


def contents():
    return {file: file.read_bytes() for file in OUT.rglob("[!.]*") if file.is_file()}


@every_format
@pytest.mark.parametrize("copied", [False, True])
def test_a_second_batch_with_equal_names_and_other_classes_joins_the_corrected_one(format, copied):
    predict("a", format)
    correct_first_picture(format)
    if copied:  # Every file gets a new date.
        shutil.copytree(OUT.rename("original"), OUT, copy_function=shutil.copyfile)
    predict("b", format, classes=("van", "bus", "car"))
    assert labelled(format) == [(10, "car", 25), (20, "car", 10), (30, "van", 10), (40, "van", 10)]
    drawn = (OUT if format == "json" else OUT / "drawn").glob("[12]*")
    assert sorted(decode(file)[-1, -1, 0] for file in drawn) == [10, 20, 30, 40]


@every_format
@pytest.mark.parametrize("again", ["a", "a b", "moved"])
def test_the_same_batch_again_replaces_only_what_nobody_changed(format, again):
    predict("a", format)
    correct_first_picture(format)
    if again == "moved":
        Path("a").rename("moved")
    for bottom in (11, 12):
        assert predict(again, format, classes=("bus", "car"), bottom=bottom).corrected == 1
    others = [(30, "bus", 12), (40, "bus", 12)] if "b" in again else []
    assert labelled(format) == [(10, "car", 25), (20, "bus", 12), *others]


@every_format
def test_a_new_picture_under_an_old_path_is_another_picture(format):
    predict("a/1.png", format)
    correct_first_picture(format)
    shutil.copyfile("b/1.png", "a/1.png")
    predict("a/1.png", format)
    assert labelled(format) == [(10, "car", 25), (30, "car", 10)]


@every_format
def test_two_jobs_at_once_both_arrive(format):
    together = Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(predict, name, format, (name,), ready=together.wait) for name in "ab"]
    assert [job.result().images for job in jobs] == [2, 2]
    assert labelled(format) == [(10, "a", 10), (20, "a", 10), (30, "b", 10), (40, "b", 10)]


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_a_renamed_class_stays(format):
    predict("a/1.png", format)
    FILES[format].write_text(FILES[format].read_text().replace("car", "taxi"))
    predict("a", format)
    assert labelled(format) == [(10, "taxi", 10), (20, "taxi", 10)]
    predict("b/1.png", format, classes=("van", "car"))
    predict("b/2.bmp", format)
    assert [name for _, name, _ in labelled(format)] == ["taxi", "taxi", "van", "taxi"]
    assert '"car"' not in FILES[format].read_text()


@pytest.mark.parametrize("corrected", [False, True])
def test_detections_of_the_first_release_are_not_repeated(corrected):
    predict("a", "json")
    (OUT / ".predict-history.json").unlink()
    ledger = OUT / ".written-by-predict"
    ledger.write_text("".join(line for line in ledger.read_text().splitlines(True) if "history" not in line))
    if corrected:
        correct_first_picture("json")
    predict("b/1.png", "json")
    assert decode(OUT / "1.png")[-1, -1, 0] == 10
    assert predict("a", "json", bottom=12).corrected == 2 * corrected
    assert [bottom for *_, bottom in labelled("json")] == ([25, 10, 10] if corrected else [12, 12, 10])


def test_corrections_outlive_a_deleted_history():
    predict("a", "json")
    correct_first_picture("json")
    predict("b", "json")
    (OUT / ".predict-history.json").unlink()
    predict("a", "json", bottom=12)
    assert [bottom for *_, bottom in labelled("json")] == [25, 10, 10, 10]


@every_format
def test_two_videos_never_share_a_drawn_copy(format, write_video):
    for name in ("a.avi", "a.avi.mp4"):
        write_video(Path("c", name), frames=1)
    predict("c", format)
    assert len([file for file in contents() if file.suffix == ".mp4"]) == 2


def test_the_users_splits_and_notes_stay():
    predict("a", "yolo")
    (OUT / "train.txt").write_text("")
    (OUT / "val.txt").write_text("./images/2.png")
    FILES["yolo"].write_text("# Checked\ntrain: train.txt\nval: val.txt\nnc: 2\nnames: [car, no]\nowner: Ada\n")
    predict("a b", "yolo", classes=("van",))
    assert labelled("yolo") == [(30, "van", 10), (40, "van", 10)]
    assert labelled("yolo", split="val") == [(20, "van", 10)]
    text = FILES["yolo"].read_text()
    assert text.startswith("# Checked")
    assert yaml.safe_load(text).items() >= {"nc": 3, "owner": "Ada", "names": {0: "car", 1: "no", 2: "van"}}.items()


def test_a_set_that_the_user_sorted_into_folders_takes_another_batch():
    predict("a", "yolo")
    for file in [*OUT.glob("images/*"), *OUT.glob("labels/*")]:
        (split := file.parent / ("train" if file.stem == "1" else "val")).mkdir()
        file.rename(split / file.name)
    FILES["yolo"].write_text("train: images/train\nval: images/val\nnames: [car, bus]\n")
    predict("a b", "yolo")
    assert [grey for grey, *_ in labelled("yolo")] == [10, 30, 40]
    assert labelled("yolo", split="val") == [(20, "car", 10)]


def test_a_picture_that_was_taken_out_of_the_coco_file_stays_out_and_other_keys_stay():
    predict("a", "coco")
    content = json.loads(FILES["coco"].read_text())
    del content["images"][0], content["annotations"][0]
    FILES["coco"].write_text(json.dumps(content | {"info": {"by": "Ada"}}))
    predict("a b", "coco")
    assert [grey for grey, *_ in labelled("coco")] == [20, 30, 40]
    content = json.loads(FILES["coco"].read_text())
    assert content["info"] == {"by": "Ada"}
    assert len({annotation["id"] for annotation in content["annotations"]}) == 3


@every_format
@pytest.mark.parametrize("text", ["[1, ", "7", '{"images": [3], "names": 3}'])
def test_a_broken_label_file_is_refused_and_nothing_changes(format, text):
    predict("a", format)
    FILES[format].write_text(text)
    before = contents()
    with pytest.raises(InputError, match=FILES[format].name):
        predict("b", format)
    assert contents() == before


@every_format
def test_a_set_of_the_users_own_takes_no_predictions(format):
    predict("a", format)
    for hidden in OUT.glob(".*"):
        hidden.unlink()
    before = contents()
    with pytest.raises(InputError, match="did not write"):
        predict("b/2.bmp", format)
    assert contents() == before


@every_format
def test_a_job_without_a_good_picture_changes_nothing(format):
    predict("a", format)
    before = contents()
    Path("bad.png").write_text("text")
    with pytest.raises(InputError, match=r"bad\.png"):
        predict("bad.png", format)
    assert contents() == before


def test_the_sets_hold_what_ultralytics_and_cvat_require():
    Image.new("RGBA", (100, 50), (50, 50, 50, 128)).save("a/clear.png")
    Image.new("I;16", (100, 50), 3000).save("a/deep.tif")
    Image.new("L", (100, 50), 60).save("a/plain.pgm")
    for format in ("yolo", "coco"):
        predict("a", format)
    assert yaml.safe_load(FILES["yolo"].read_text()).keys() == {"train", "val", "names"}
    coco = json.loads(FILES["coco"].read_text())
    assert coco["licenses"] == coco["annotations"][0]["segmentation"] == []
    for source, copy in {"clear.png": "clear.png", "deep.tif": "deep.tif", "plain.pgm": "plain.pgm.jpg"}.items():
        with Image.open(OUT / "images" / copy) as image:
            assert image.mode == "RGB"
            assert np.array_equal(image, decode(Path("a", source)))


@every_format
def test_an_animation_is_a_clip_and_no_drawing_lies_among_the_sets_pictures(format):
    first, second = (Image.new("L", (100, 50), grey) for grey in (50, 60))
    Path("c/images").mkdir(parents=True)
    first.save("c/images/still.gif")
    first.save("c/clip.gif", save_all=True, append_images=[second])
    for _ in range(2):
        predict("c", format)
    assert [grey for grey, *_ in labelled(format)] == [50, 50, 60]
    drawn = OUT if format == "json" else OUT / "drawn"
    still = "still.gif.drawn.jpg" if format == "yolo" else "still.gif.jpg"
    assert {drawn / "clip.gif.mp4", drawn / "images_" / still} <= contents().keys()


def test_cvat_finds_the_coco_labels_and_its_export_is_never_overwritten():
    predict("a", "coco")
    correct_first_picture("coco")
    theirs = OUT / "annotations/instances_default.json"
    assert theirs.read_bytes() == FILES["coco"].read_bytes()
    export = theirs.read_text("utf-8-sig").replace("car", "taxi")
    theirs.unlink()
    theirs.write_text(export)
    with pytest.raises(InputError, match="differs"):
        predict("b", "coco")
    theirs.replace(FILES["coco"])
    predict("b", "coco")
    assert [name for _, name, _ in labelled("coco")] == ["taxi"] * 4
    assert theirs.read_bytes() == FILES["coco"].read_bytes()


def test_a_video_taken_at_another_rate_keeps_its_frames_in_order(write_video):
    write_video(Path("a/clip.mp4"), frames=7)
    for every in (2, 3):
        layout, reader = Layout([Path("a")], OUT), Reader(every)
        Saver(layout, reader, ["car"]).save(reader.read(layout.files, lambda _: Detections([], [], [])))
    assert [entry.get("frame") for entry in json.loads(FILES["json"].read_text())] == [None, None, 0, 2, 3, 4, 6]
