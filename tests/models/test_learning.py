"""Each detector, from random weights, learns to find coloured rectangles in pictures that it has not seen."""

import json

import pytest
from mmengine import Config

import layouts
import tiny
from cddmsl import Predictor
from cddmsl.cli.main import main
from minimal_detector import GridDetector

CLASSES = ["person", "car"]
PACK = dict(type="PackDetInputs")
RESIZE = dict(type="Resize", scale=(96, 64), keep_ratio=True)
STEPS = {"resnet": 150, "owlvit": 300, "minimal": 200}
DETECTORS = {
    "resnet": dict(
        _base_=["models/clip_r50_small_data.py"],
        model=dict(
            pretrained=tiny.ENCODER,
            backbone=tiny.BACKBONE,
            rpn_head=dict(feat_channels=16),
            roi_head=dict(temperature=0.3, channels=16, hidden=64),
            freeze_encoder_in_burn_in=False,
            train_cfg=dict(rcnn=dict(sampler=dict(num=16))),
            test_cfg=dict(rpn=dict(max_per_img=20)),
        ),
    ),
    "owlvit": dict(
        _base_=["models/owlvit_b32.py"],
        model=dict(
            pretrained=tiny.OWL,
            tiles=None,
            train_cfg=dict(loss_cls=dict(loss_weight=4.0)),
            test_cfg=dict(nms_iou=0.2),
        ),
        optim_wrapper=dict(
            # A random text tower gives all classes nearly the same embedding.
            paramwise_cfg=dict(custom_keys={"detector.queries": dict(lr_mult=30)}),
            clip_grad=dict(max_norm=1.0),
        ),
    ),
    "minimal": dict(
        _base_=[],
        custom_imports=dict(imports=["cddmsl", "minimal_detector"]),
        model=dict(
            type="CDDMSL",
            detector="GridDetector",
            data_preprocessor=dict(type="PairPreprocessor", mean=[128] * 3, std=[64] * 3, bgr_to_rgb=True),
        ),
    ),
}


def train(folder, detector, **options):
    """Run `cddmsl train`, and return its exit status."""
    labelled = layouts.write_coco(folder / "labelled", layouts.pictures(32, CLASSES, seed=1))
    held_out = layouts.write_coco(folder / "held_out", layouts.pictures(6, CLASSES, seed=2), "test")
    resize = dict(type="FitSquare") if detector == "owlvit" else RESIZE
    flip = dict(type="RandomFlip", prob=0.5)  # Or the side of the picture would tell the class.
    bases = [*DETECTORS[detector]["_base_"], "datasets/pairs_320.py", "runtime.py"]
    cfg = Config({**DETECTORS[detector], "_base_": [str(tiny.ROOT / "configs/_base_" / base) for base in bases]})
    settings = {
        "model.classes": CLASSES,
        "model.precision": "fp32",
        "train_dataloader.dataset": dict(labelled=dict(drawn=dict(path=str(labelled))), pipeline=[resize, flip, PACK]),
        "test_dataloader.dataset.domains.held_out.path": str(held_out),
        "test_dataloader.dataset.pipeline": [dict(type="LoadImageFromFile"), resize, PACK],
        "train_cfg": dict(type="StepLoop", burn_in_iters=STEPS[detector], max_iters=STEPS[detector]),
        "optim_wrapper": dict(type="GuardedOptimWrapper", optimizer=dict(type="AdamW", lr=2e-3, fused=True)),
        "param_scheduler": dict(type="LinearDecayLR", warmup_iters=5, hold=0.5, by_epoch=False),
    }
    cfg.merge_from_dict(settings)
    cfg.merge_from_dict(options)
    config = layouts.write(folder / "config.py", "".join(f"{key} = {cfg.to_dict()[key]!r}\n" for key in cfg))
    return main(["train", str(config), "--work-dir", str(folder / "run")])


def ap50(folder):
    return json.loads((folder / "metrics.json").read_text())["held_out"]["AP50"]


@pytest.mark.parametrize("detector", DETECTORS)
def test_ap50_rises(detector, data, tmp_path):
    assert train(tmp_path, detector) == 0
    assert ap50(tmp_path / "run/start") < 20
    assert ap50(tmp_path / "run") > 60


def test_a_minimal_detector_teaches_itself_and_predicts_with_tiles(tmp_path, monkeypatch):
    unlabelled = layouts.write_folder(tmp_path / "unlabelled", layouts.pictures(4, CLASSES, seed=3))
    options = {
        "train_cfg.max_iters": STEPS["minimal"] + 10,
        "train_dataloader.dataset.taught.other.path": str(unlabelled),
        "teacher": dict(tiles=dict(most=2, mirror=True), score_thr=0.5),
        "model.tiles": dict(most=2, zooms=[1.2], small=0.9, least_gain=0.01),
    }
    trained_on, loss = {}, GridDetector.loss

    def recording_loss(self, images, samples):
        trained_on.update({sample.img_path: sample.gt_instances.labels.tolist() for sample in samples})
        return loss(self, images, samples)

    monkeypatch.setattr(GridDetector, "loss", recording_loss)
    assert train(tmp_path, "minimal", **options) == 0
    pseudo_labels = [labels for path, labels in trained_on.items() if str(unlabelled) in str(path)]
    assert pseudo_labels
    assert all(set(labels) == {0, 1} for labels in pseudo_labels)
    assert ap50(tmp_path / "run") > 60

    picture = layouts.pictures(1, CLASSES, seed=4)[0].pixels
    tiled, plain = (Predictor(tmp_path / "run/detector.pth", 0.5, tiles=tiles)(picture) for tiles in (None, 0))
    assert set(tiled.labels) == set(plain.labels) == set(CLASSES)
    assert tiled.boxes.tolist() != plain.boxes.tolist()


def test_an_objective_on_a_minimal_detector_is_refused_before_step_one(data, tmp_path, capsys):
    options = {
        "train_cfg.max_iters": STEPS["minimal"] + 10,
        "model.objectives.consistency.type": "ContrastiveHead",
        "train_dataloader.dataset.twins.dark": dict(type="FolderTwins", path=str(tmp_path / "labelled/train")),
    }
    assert train(tmp_path, "minimal", **options) == 1
    message = capsys.readouterr().err
    assert "consistency" in message
    assert "GridDetector" in message
    assert not tiny.logged_steps(tmp_path / "run")
