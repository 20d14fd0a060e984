"""CDDMSL+: what the teacher finds is what the joint stage trains on."""

import shutil
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import layouts
import tiny
from cddmsl.common.names import ClassList
from cddmsl.datasets.pairs import PairDataset
from cddmsl.datasets.records import Record
from cddmsl.datasets.sampler import Draw
from cddmsl.experiment.stages import CDDMSLRunner
from cddmsl.models.detectors.faster_rcnn.detector import FasterRCNNC4
from cddmsl.models.tiles import Tiles
from cddmsl.prediction.predictor import Predictor
from cddmsl.teaching.labelling import Labeller, PseudoLabels

CITY, RESNET, OWL = (
    tiny.ROOT / f"configs/cddmsl_plus_{name}.py"
    for name in ("city_foggy", "photo_art_weather", "owlvit_photo_art_weather")
)
ALWAYS = {"train_dataloader.dataset.taught_share": 1.0}
TILES = {"most": 5, "mirror": True}


def train(config, work, *words, **options):
    return tiny.command("train", config, "--work-dir", work, *words, options={"score_start": False, **options})


def weights(work):
    return torch.load(work / "detector.pth")["state_dict"]


@pytest.fixture(scope="module")
def taught(tiny_tree, tmp_path_factory):
    work = tmp_path_factory.mktemp("taught")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CDDMSL_DATA", str(tiny_tree))
        assert train(CITY, work, **ALWAYS, **tiny.EVERY_STEP) == 0
    return work


@pytest.mark.parametrize("workers", [0, 1])
def test_foggy_images_come_with_the_burn_ins_detections_and_never_with_their_labels(
    workers, data, tmp_path, monkeypatch
):
    samples, loss = [], FasterRCNNC4.loss
    monkeypatch.setattr(FasterRCNNC4, "loss", lambda self, *args: samples.extend(args[1]) or loss(self, *args))
    loader = {"train_dataloader.num_workers": workers, "train_dataloader.persistent_workers": bool(workers)}
    assert train(CITY, tmp_path, **ALWAYS, **loader, **{"teacher.tiles.most": 0}) == 0

    assert ["foggy" in Path(sample.img_path).name for sample in samples] == [False] * 4 + [True] * 4
    teacher = Predictor(tmp_path / "burn_in.pth", 0.05, "fp32")
    for sample in samples[4:]:
        found, boxes = teacher(sample.img_path), sample.gt_instances.bboxes.clone()
        if sample.flip:
            boxes[:, [0, 2]] = sample.img_shape[1] - boxes[:, [2, 0]]
        expected = torch.tensor(found.boxes)
        has_area = (expected[:, 2:] - expected[:, :2] >= 1).all(1)
        torch.testing.assert_close(boxes / torch.tensor(sample.scale_factor * 2), expected[has_area], atol=0.01, rtol=0)
        assert [teacher.classes[label] for label in sample.gt_instances.labels] == list(
            np.array(found.labels)[has_area]
        )


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_run_resumes_to_the_same_bits_without_the_cache(step, data, taught, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in (f"iter_{step}.pth", "burn_in.pth"):
        shutil.copy(taught / name, tmp_path)
    assert train(CITY, tmp_path, "--resume", **ALWAYS) == 0
    torch.testing.assert_close(weights(tmp_path), weights(taught), rtol=0, atol=0)


def test_two_processes_share_the_labelling_and_learn_what_one_does(data, taught, tmp_path):
    words = ["--work-dir", tmp_path, "--from-burn-in", taught / "burn_in.pth"]
    settings = {**ALWAYS, "score_start": False}
    launch = [tiny.ROOT / "tools/dist_train.sh", CITY, 2, *words, *tiny.flags(settings, CITY)]
    printed = tiny.spawn(*launch, PORT=tiny.free_port(), XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert "labels 4 images of foggy" in printed
    assert len(list((tmp_path / "cache/cddmsl/teachers").iterdir())) == 4
    assert train(CITY, tmp_path / "one", "--from-burn-in", taught / "burn_in.pth", **ALWAYS) == 0
    torch.testing.assert_close(weights(tmp_path), weights(tmp_path / "one"))


def test_the_cache_follows_the_teacher_its_tiles_and_the_picture(data, taught, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first, second = (picture.pixels for picture in layouts.pictures(2))
    layouts.write(image := tmp_path / "one.png", first)

    def look(checkpoint="burn_in.pth", tiles=TILES):
        return Labeller(taught / checkpoint, Tiles(**tiles), "fp32").label(image, True)

    seen = look()
    assert seen.scores and seen != look("detector.pth") and seen != look(tiles={})
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "batch", None)
        assert look() == seen
    for file in (tmp_path / "cddmsl/teachers").iterdir():
        file.write_text("{")
    assert look() == seen
    layouts.write(image, second)
    assert look() != seen


def test_another_detector_is_the_teacher_and_only_a_resumed_run_keeps_it(data, tmp_path):
    assert train(RESNET, tmp_path, **{"model.classes": ["person", "car"]}) == 0
    meta = torch.load(teacher := tmp_path / "teacher/burn_in.pth")["meta"]
    assert (meta["model"]["detector"], meta["dataset_meta"]["classes"]) == ("OwlViT", ("person", "car"))
    assert (meta["run"]["labelled"], meta["run"]["unlabelled"]) == (["voc", "coco"], [])
    written = teacher.stat().st_mtime_ns
    assert train(RESNET, tmp_path, "--resume", **{"model.classes": ["person", "car"]}) == 0
    assert teacher.stat().st_mtime_ns == written
    for file in tmp_path.glob("*.pth"):
        file.unlink()
    assert train(RESNET, tmp_path) == 0
    assert len(torch.load(teacher)["meta"]["dataset_meta"]["classes"]) == 20
    assert (tmp_path / "teacher_earlier/burn_in.pth").stat().st_mtime_ns == written


def test_a_trial_trains_a_teacher_of_its_own_on_two_processes(data, tmp_path):
    launch = [tiny.ROOT / "tools/dist_train.sh", RESNET, 2, "--trial", "--work-dir", tmp_path]
    printed = tiny.spawn(*launch, *tiny.flags({"score_start": False}, RESNET), PORT=tiny.free_port())
    assert "labelling come on top" in printed
    assert [folder.name for folder in tmp_path.glob("teacher*")] == ["teacher_trial"]


def test_resuming_refuses_another_teacher(data, taught, capsys):
    assert train(CITY, taught, "--resume", **ALWAYS, **{"teacher.checkpoint": taught / "detector.pth"}) == 1
    assert "teacher is {" in capsys.readouterr().err


def test_a_signal_at_the_end_of_burn_in_stops_the_run_with_its_checkpoint(data, tmp_path, monkeypatch):
    export = CDDMSLRunner.export
    monkeypatch.setattr(CDDMSLRunner, "export", lambda *a, **k: (signal.raise_signal(signal.SIGTERM), export(*a, **k)))
    with pytest.raises(SystemExit, match="143"):
        train(CITY, tmp_path)
    assert {file.name for file in tmp_path.glob("*.pth")} == {"burn_in.pth", "iter_2.pth"}


def test_a_fault_of_the_run_is_named_before_its_teacher_is_trained(data, tmp_path, capsys):
    assert train(RESNET, tmp_path, **{"train_dataloader.dataset.taught.weather.path": "weather/images"}) == 1
    assert "same picture as the test image" in capsys.readouterr().err
    assert not (tmp_path / "teacher").exists()


def test_a_teacher_that_finds_nothing_leaves_source_only_training(data, tmp_path):
    assert train(OWL, tmp_path / "silent", **{"teacher.score_thr": 1}) == 0
    assert train(tiny.ROOT / "configs/owlvit_photo.py", tmp_path / "alone") == 0
    torch.testing.assert_close(weights(tmp_path / "silent"), weights(tmp_path / "alone"), rtol=0, atol=0)
    assert "Lower teacher.score_thr" in next((tmp_path / "silent").glob("2*/*.log")).read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher.score_thr": 30}, "teacher.score_thr is 30"),
        ({"teacher.tiles.most": -1}, "tiles needs a whole `most`"),
        ({"teacher.checkpoint": "absent.pth"}, "absent.pth: is missing"),
        ({"train_cfg.burn_in_iters": 0}, "Give train_cfg.burn_in_iters, or teacher.checkpoint"),
        ({"train_dataloader.dataset.taught_share": 2}, "taught_share is 2"),
        ({"train_dataloader.dataset.taught.foggy.path": "nowhere"}, "nowhere"),
    ],
)
def test_a_bad_setting_is_named_before_step_one(options, message, data, tmp_path, capsys):
    assert train(CITY, tmp_path, **options) == 1
    assert message in capsys.readouterr().err
    assert not tiny.logged_steps(tmp_path)


def test_taught_images_need_a_teacher_that_knows_every_class(data, taught, tmp_path, capsys):
    assert train(OWL, tmp_path, **{"teacher.checkpoint": taught / "burn_in.pth"}) == 1
    assert "does not detect aeroplane, bird" in capsys.readouterr().err
    without = {"train_dataloader.dataset.taught.night.path": "weather-unlabelled"}
    assert train(tiny.CITY, tmp_path, **without) == 1
    assert "needs a `teacher`" in capsys.readouterr().err


@given(st.lists(st.tuples(st.sampled_from(["car", "Pedestrian", "dog"]), st.floats(0, 1), st.integers(0, 3))))
def test_a_record_keeps_the_sure_detections_of_known_classes(found):
    boxes = [[n, 0, n + width, 5] for n, (_, _, width) in enumerate(found)]
    names = ["dog", "car", "Pedestrian"]
    labels = PseudoLabels((99, 9), boxes, [score for _, score, _ in found], [names.index(name) for name, _, _ in found])
    record = labels.record(Path("a.png"), ClassList(["person", "car"]).match(names), 0.3)
    expected = [
        (n, int(name == "car"))
        for n, (name, score, width) in enumerate(found)
        if name != "dog" and score >= 0.3 and width
    ]
    assert list(zip(record.boxes[:, 0], record.labels, strict=True)) == expected


@pytest.mark.parametrize(("images", "share"), [(1, 0.05), (20, 0.5)])
def test_few_taught_images_get_a_small_share(images, share, tmp_path):
    labelled = {"day": {"path": str(layouts.write_coco(tmp_path / "day", layouts.pictures(40)))}}
    layouts.write_folder(tmp_path / "night", layouts.pictures(images, seed=1))
    packed = [{"type": "mmdet.PackDetInputs"}]
    pairs = PairDataset(labelled, packed, ["car", "person"], taught={"night": {"path": str(tmp_path / "night")}})
    box = np.array([[1.0, 1, 9, 9]]), np.zeros(1, np.int64), np.zeros(1, np.uint8)
    pairs.taught["night"].teach([Record(image, (96, 64), *box) for image in pairs.taught["night"].images])
    drawn = Counter("night" in pairs[Draw(n % 40, n, 0)]["data_samples"].img_path for n in range(600))
    assert drawn[True] / 600 == pytest.approx(share, rel=0.3)
