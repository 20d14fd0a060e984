"""Label files, their names, and what must survive."""

import errno
import json
import os
import signal
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import layouts
from cddmsl import InputError, Predictor
from cddmsl.cli.main import main
from cddmsl.datasets.images import decode, fold
from cddmsl.datasets.sets import load_set
from cddmsl.prediction import saving
from cddmsl.prediction.layout import Layout
from cddmsl.prediction.results import Detections
from cddmsl.prediction.sources import Reader

ODD_CLASSES = ("no", "007", "a\"b'c: #d", "雪")
LABEL_FILES = {"json": "detections.json", "coco": "instances.json", "yolo": "data.yaml"}


def save(detect, inputs, out, format="json", draw=True, classes=ODD_CLASSES):
    """The whole job, with `detect` in the model's place."""
    layout, reader = Layout(inputs, out, format, draw), Reader()
    saver = saving.Saver(layout, reader, classes)
    saver.save(result for result in reader.read(layout.files, detect))
    return saver.summary


def as_wide_as_bright(pixels):
    return Detections([[-3.0, 2.0, float(pixels[0, 0, 0]), 9.0], [5.0, 5.0, 5.0, 8.0]], [0.9, 0.5], ["雪", "no"])


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("format", ["coco", "yolo"])
@pytest.mark.parametrize("exif", [True, False])
def test_pre_labels_are_read_back_as_they_were_detected(predictor, format, exif, pixels, write_video, tmp_path):
    write_video(tmp_path / "in/clip.mp4", frames=3)
    flag = Image.Exif()
    flag[ExifTags.Base.Orientation] = 6
    Image.fromarray(pixels).save(tmp_path / "in/turned.jpg", exif=flag)
    layouts.write(tmp_path / "in/val/images/a.tif", pixels)
    expected = list(predictor.stream(tmp_path / "in", every=2, exif=exif))
    done = predictor.save(tmp_path / "in", tmp_path / "out", format=format, every=2, exif=exif)

    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert main(["check", str(moved)]) == 0
    read = load_set({"path": str(moved / done.labels.name)}, "train")
    assert read.classes == predictor.classes
    assert (done.images, done.frames, done.objects.total()) == (2, 2, sum(len(r.boxes) for r in read.records))
    for record, (frame, found) in zip(read.records, expected, strict=True):
        assert found
        np.testing.assert_allclose(record.boxes, found.boxes, atol=0.011)
        assert [read.classes[label] for label in record.labels] == found.labels.tolist()
        assert np.abs(decode(record.image) - frame.pixels.astype(int)).mean() < 10
    assert len(list((moved / "drawn").rglob("*.*"))) == 3


def test_pycocotools_scores_detections_json_as_perfect_against_the_coco_file(predict, pixels, tmp_path):
    layouts.write(tmp_path / "in/a.png", pixels)
    assert predict("in", "--out", "out", "--no-draw") == predict("--out", "out", "in", "--format", "coco") == 0
    assert not (tmp_path / "out/a.png").exists()
    truth = COCO("out/instances.json")
    ids = {category["name"]: number for number, category in truth.cats.items()}
    [entry] = json.loads((tmp_path / "out/detections.json").read_text())
    found = [
        {"image_id": 1, "category_id": ids[name], "score": score, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for (x1, y1, x2, y2), score, name in zip(entry["boxes"], entry["scores"], entry["labels"], strict=True)
    ]
    scorer = COCOeval(truth, truth.loadRes(found), "bbox")
    for step in (scorer.evaluate, scorer.accumulate, scorer.summarize):
        step()
    assert scorer.stats[1] == pytest.approx(1)


_FOLDERS = st.sampled_from(["", "day", "Day", "images", "day/Images", ".hidden", "a"])
_STEMS = st.sampled_from(
    ["a", "A", "a~2", "a.b", "a.png", "é", "e\u0301", ".a", " a", "_a", "a\\b", "classes", "\udce9"]
)
_NAMES = st.builds("./{}/{}{}".format, _FOLDERS, _STEMS, st.sampled_from([".png", ".PNG", ".bmp", ".jpg", ".bin"]))


@given(st.lists(_NAMES, min_size=1, max_size=12, unique=True), st.sampled_from(["coco", "yolo"]))
def test_every_picture_keeps_its_own_labels_whatever_its_name(names, format):
    with TemporaryDirectory() as folder:
        files, out = [Path(folder, "in", name) for name in names], Path(folder, "out")
        for number, file in enumerate(files):
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (64, 16), 4 + 4 * number).save(file, "PNG")
        read = load_set({"path": str(save(as_wide_as_bright, files, out, format).labels)}, "train")
        assert (read.classes, read.warnings, len(read.records)) == (ODD_CLASSES, {}, len(files))
        for record in read.records:
            np.testing.assert_allclose(record.boxes, [[0, 2, decode(record.image)[0, 0, 0], 9]], atol=1e-3)
        written = contents(out)
        assert len({fold(str(file)) for file in written}) == len(written)
        assert len(contents(out / "drawn")) == len(files)


def test_another_folder_of_photos_is_no_place_for_results(predict, pixels, tmp_path, capsys):
    for folder in ("day", "night"):
        layouts.write(tmp_path / folder / "1.png", pixels)
    assert predict("day", "--out", "night") == 1
    assert "night/1.png would be overwritten" in capsys.readouterr().err
    assert np.array_equal(decode(tmp_path / "night/1.png"), pixels)


@pytest.mark.parametrize(
    ("format", "stop"), [("json", signal.SIGINT), ("coco", signal.SIGTERM), ("yolo", signal.SIGINT)]
)
def test_an_interruption_keeps_what_was_done(predict, format, stop, write_video, tmp_path, monkeypatch, capsys):
    write_video(tmp_path / "clip.mp4", frames=30)
    detect, calls = Predictor._detect, []

    def interrupted(self, batch):
        calls.append(None)
        if len(calls) == 5:
            signal.raise_signal(stop)
        return detect(self, batch)

    monkeypatch.setattr(Predictor, "_detect", interrupted)
    assert predict("clip.mp4", "--out", "out", "--format", format) == 130
    assert "4 video frames" in capsys.readouterr().out
    labels = tmp_path / "out" / LABEL_FILES[format]
    entries = json.loads(labels.read_text()) if format == "json" else load_set({"path": str(labels)}, "train").records
    [drawn] = (file for file in (tmp_path / "out").rglob("*.mp4") if file.is_file())
    assert len(entries) == len(list(Reader().read([drawn], id))) == 4


def test_a_full_disk_stops_the_job_and_keeps_the_labels_so_far(pixels, tmp_path, monkeypatch):
    for number in range(30):
        layouts.write(tmp_path / f"in/{number:02}.png", pixels[: 20 + number])
    encode, tried = saving.encode, []

    def filling_up(picture, *others):
        tried.append(encode(picture, *others))
        if len(picture) >= 23:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(saving, "encode", filling_up)
    with pytest.raises(InputError, match="No space"):
        save(as_wide_as_bright, [tmp_path / "in"], tmp_path / "out")
    assert len(json.loads((tmp_path / "out/detections.json").read_text())) == 3
    assert len(list((tmp_path / "out").glob("*.png"))) == 3
    assert len(tried) < 10


def test_memory_does_not_grow_with_a_videos_length(write_video, tmp_path):
    video = write_video(tmp_path / "clip.mp4", frames=120, size=(320, 240))
    many = Detections([[1.0, 2.0, 30.0, 40.0]] * 100, [0.5] * 100, ["no"] * 100)
    tracemalloc.start()
    try:
        assert save(lambda _: many, [video], tmp_path / "out", "coco", draw=False).frames == 120
        assert tracemalloc.get_traced_memory()[1] < 20 * 320 * 240 * 3
    finally:
        tracemalloc.stop()


def test_a_pipe_is_told_how_far_the_job_is(pixels, write_video, tmp_path, slow_clock, capsys):
    layouts.write(tmp_path / "in/a.png", pixels)
    write_video(tmp_path / "in/clip.mp4", frames=2)
    save(as_wide_as_bright, [tmp_path / "in"], tmp_path / "out")
    assert "1 of 3" in capsys.readouterr().out
