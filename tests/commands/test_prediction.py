"""One checkpoint through `cddmsl predict`, `cddmsl test` and MMDetection's own tools."""

import json
import shutil
import sys
from pathlib import Path

import mmdet
import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from PIL import ExifTags, Image

import layouts
import tiny
from cddmsl.cli.main import main
from cddmsl.common.names import PRESETS
from cddmsl.datasets.images import decode
from cddmsl.prediction.predictor import Predictor

PIXELS = layouts.pictures(1, size=(192, 128))[0].pixels


@pytest.fixture
def checkpoint(trained, tmp_path):
    """Alone in a folder, with no data set and no other weights to be found."""
    return Path(shutil.copy(trained / "iter_4.pth", tmp_path))


def predict(checkpoint, *words):
    return main(["predict", *map(str, [checkpoint, *words]), "--score-thr", "0.05", "--precision", "fp32"])


def test_mmdetections_apis_agree_with_predict(checkpoint, trained, tmp_path):
    layouts.write(image := tmp_path / "a.png", PIXELS)
    assert predict(checkpoint, image, "--out", tmp_path / "out", "--all-classes") == 0
    [ours] = json.loads((tmp_path / "out/detections.json").read_text())
    ours |= {key: ours[key][:100] for key in ("boxes", "scores", "labels")}  # MMDetection's tools keep the limit.
    [theirs] = DetInferencer(weights=str(checkpoint), device="cpu")(str(image), out_dir=tmp_path / "vis")["predictions"]

    assert list(ours) == ["image", "boxes", "scores", "labels"]
    assert ours["labels"]
    assert ours["labels"] == [PRESETS["cityscapes"][label] for label in theirs["labels"]]
    np.testing.assert_allclose(ours["boxes"], theirs["bboxes"], atol=1e-3)
    np.testing.assert_allclose(np.max(ours["boxes"], 0)[2:], (192, 128), rtol=0.3)
    model = init_detector(str(trained / tiny.CITY.name), str(checkpoint), device="cpu")
    np.testing.assert_allclose(inference_detector(model, str(image)).pred_instances.scores, ours["scores"], atol=1e-5)


@pytest.mark.parametrize(
    ("config", "domains"),
    [(tiny.CITY, ("foggy", "bdd")), (tiny.OWL_CONFIG, ("voc", "weather"))],
    ids=["ResNet", "OWL-ViT"],
)
def test_mmdetections_own_tools_train_and_score(config, domains, data, tmp_path):
    tools, flags = Path(mmdet.__file__).parent / ".mim/tools", tiny.flags(config=config)
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    tiny.spawn(sys.executable, tools / "train.py", config, "--work-dir", theirs, *flags)
    printed = tiny.spawn(sys.executable, tools / "test.py", config, theirs / "iter_4.pth", *flags, cwd=tmp_path)
    assert all(f"{domain}/AP50" in printed for domain in domains)
    assert tiny.command("train", config, "--work-dir", ours) == 0
    torch.testing.assert_close(*(torch.load(work / "iter_4.pth")["state_dict"] for work in (theirs, ours)))


def test_test_scores_the_models_own_detections_as_perfect(data, checkpoint, tmp_path):
    picture = layouts.Picture("own", PIXELS)
    layouts.write_coco(tmp_path / "set", [picture])
    box, _, name = Predictor(checkpoint, 0.05, "fp32")(next(tmp_path.rglob("own.*")))[0]
    picture.boxes = [layouts.Box(name, *box)]
    labels = layouts.write_coco(tmp_path / "set", [picture])
    words = ["--work-dir", tmp_path, "--domains", "bdd", "--test", f"own={labels}"]
    assert tiny.command("test", tiny.CITY, checkpoint, *words) == 0
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert (list(scores), scores["own"]["AP50"]) == (["bdd", "own"], pytest.approx(100))


def test_test_refuses_another_class_order(data, checkpoint, tmp_path, capsys):
    options = {"model.classes": list(PRESETS["cityscapes"])[::-1]}
    assert tiny.command("test", tiny.CITY, checkpoint, "--work-dir", tmp_path, options=options) == 1
    assert "detects person, rider" in capsys.readouterr().err


def test_equal_names_stay_apart_and_a_bad_file_loses_nothing(checkpoint, tmp_path, capsys):
    for name in ("day/1.jpg", "night/1.jpg", "night/1.PNG"):
        layouts.write(tmp_path / "in" / name, PIXELS)
    layouts.write(tmp_path / "in/day/0.jpg", "not a picture")
    for _ in range(2):  # The second run must not take the first one's output as input.
        assert predict(checkpoint, tmp_path / "in", "--out", tmp_path / "in/out") == 1
        assert "0.jpg" in capsys.readouterr().err
        assert len(json.loads((tmp_path / "in/out/detections.json").read_text())) == 3
    assert len(list((tmp_path / "in/out").glob("*/1.*"))) == 3


def test_the_inputs_are_never_overwritten(checkpoint, tmp_path):
    layouts.write(image := tmp_path / "in/a.png", PIXELS)
    assert predict(checkpoint, image, "--out", tmp_path / "in") == 1
    assert np.array_equal(decode(image), PIXELS)


def test_predict_runs_nothing_from_the_checkpoint(checkpoint, tmp_path, capsys):
    layouts.write(image := tmp_path / "a.png", PIXELS)
    content = torch.load(checkpoint)
    content["meta"]["cfg"] = "raise SystemExit(7)"
    torch.save(content, checkpoint)
    assert predict(checkpoint, image, "--out", tmp_path / "out") == 0
    content["meta"]["model"]["backbone"]["type"] = "some_package.Backbone"
    torch.save(content, checkpoint)
    assert predict(checkpoint, image, "--out", tmp_path / "out") == 1
    assert "some_package.Backbone" in capsys.readouterr().err


def test_a_file_of_the_authors_is_sent_to_convert(data, tmp_path, capsys):
    layouts.write(tmp_path / "a.png", PIXELS)
    assert predict(data / tiny.ENCODER, tmp_path, "--out", tmp_path / "out") == 1
    assert "cddmsl convert" in capsys.readouterr().err


def test_the_exif_switch_and_a_file_without_an_extension(checkpoint, tmp_path):
    flag = Image.Exif()
    flag[ExifTags.Base.Orientation] = 6
    Image.fromarray(PIXELS).save(tmp_path / "photo", "JPEG", exif=flag)
    for words, size in (([], (128, 192)), (["--no-exif"], (192, 128))):
        assert predict(checkpoint, tmp_path / "photo", "--out", tmp_path / "out", *words) == 0
        assert Image.open(tmp_path / "out/photo.jpg").size == size
