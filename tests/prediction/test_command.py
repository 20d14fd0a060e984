"""Class names in place of a checkpoint, tiles, mistakes, and a machine without a network."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou
from transformers import AutoTokenizer, OwlViTForObjectDetection, OwlViTImageProcessor

import layouts
import tiny
from cddmsl import InputError, Predictor
from cddmsl.cli.main import main

# Python reports every look-up and connection to this hook, whichever library asks.
WITHOUT_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
sys.argv = ["cddmsl"]
from cddmsl.cli.main import main
checkpoint, owl = os.environ["WEIGHTS"].split(os.pathsep)
assert main(["predict", checkpoint, "absent", "--out", "out"]) == 1 and "torch" not in sys.modules
assert main(["predict", checkpoint, "in", "--out", "out"]) == 0
assert main(["predict", "in", "--classes", "cat", "--pretrained", owl, "--out", "out"]) == 0
"""


def test_class_names_give_transformers_own_best_object(data, pixels, tmp_path):
    layouts.write(file := tmp_path / "a.png", pixels)
    words = ["--classes", "cat,", "traffic light", "--pretrained", data / tiny.OWL, "--tiles", 0, "--precision", "fp32"]
    assert main(list(map(str, ["predict", file, *words, "--out", tmp_path / "out"]))) == 0
    [ours] = json.loads((tmp_path / "out/detections.json").read_text())

    texts = ["a photo of a cat", "a photo of a traffic light"]
    tokens = AutoTokenizer.from_pretrained(data / tiny.OWL)(texts, padding=True, return_tensors="pt")
    image = OwlViTImageProcessor(size={"height": 96, "width": 96})(Image.open(file), return_tensors="pt")
    with torch.no_grad():
        scores = OwlViTForObjectDetection.from_pretrained(data / tiny.OWL)(**tokens, **image).logits[0].sigmoid()
    assert ours["scores"][0] == pytest.approx(scores.max().item(), abs=1e-4)
    assert ours["labels"][0] == ["cat", "traffic light"][scores.amax(0).argmax()]


def test_the_default_threshold_and_tiles_follow_the_model(data, predictor):
    shipped = tiny.read_config(tiny.ROOT / "configs/_base_/ready_made.py")
    model = Predictor(classes=["cat"], pretrained=data / tiny.OWL).model
    assert (model.detector.score_thr, model.tiles.most) == (shipped.score_thr, shipped.model.tiles.most)
    model = Predictor(predictor.checkpoint).model
    assert (model.detector.score_thr, model.tiles.most) == (0.3, 0)
    with pytest.raises(InputError, match="tiles"):
        Predictor(predictor.checkpoint, tiles=10**6)


def test_an_object_has_one_class_and_only_the_threshold_limits_their_number(predictor, pixels):
    def overlap_of_classes(found):
        boxes = torch.from_numpy(found.boxes)
        return box_iou(boxes, boxes).numpy()[found.labels[:, None] != found.labels].max(initial=0)

    every_class = Predictor(predictor.checkpoint, 0, "fp32", one_class=False)(pixels)
    assert (
        overlap_of_classes(Predictor(predictor.checkpoint, 0, "fp32")(pixels)) <= 0.7 < overlap_of_classes(every_class)
    )
    assert len(every_class) > 100


def test_tiles_are_cut_from_the_original_picture(predictor, pixels, monkeypatch):
    tiled, shapes = Predictor(predictor.checkpoint, 0.05, "fp32", tiles=2), []
    detect = tiled.model.tiles.detect

    def noting(detector, image, sample, crop, *others):
        shapes.append((image.shape[1:], crop(torch.tensor([0.0, 0, 1, 1]))[0].shape[1:]))
        return detect(detector, image, sample, crop, *others)

    monkeypatch.setattr(tiled.model.tiles, "detect", noting)
    assert np.max(tiled(pixels).boxes) <= 192.01
    [(resized, original)] = shapes
    assert resized != original == (128, 192)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in --out out", "--classes"),
        ("a.pth --out out", "Name images"),
        ("a.pth in --classes cat --out out", "its own classes"),
        ("a.pth in --pretrained x --out out", "goes with --classes"),
        ("a.pth absent --out out", "absent does not exist"),
        ("a.pth in --out in/a.png", "is a file"),
        ("a.pth in --every 0 --out out", "from 1"),
    ],
)
def test_mistakes_are_explained(words, message, pixels, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    layouts.write(tmp_path / "in/a.png", pixels)
    assert main(["predict", *words.split()]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_no_network_and_an_empty_cache(tiny_tree, predictor, pixels, write_video, tmp_path):
    layouts.write(tmp_path / "in/a.png", pixels)
    write_video(tmp_path / "in/clip.mp4", frames=2)
    (home := tmp_path / "home").mkdir()
    bare = {"HOME": str(home), "WEIGHTS": f"{predictor.checkpoint}:{tiny_tree / tiny.OWL}"}
    bare |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_NETWORK], cwd=tmp_path, env=bare, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("1 image and 2 video frames in") == 2
