import pytest
import torch
from mmdet.apis import DetInferencer

import layouts
import tiny
from cddmsl.cli.main import main

BOX, RPN = "roi_heads.box_predictor.", "proposal_generator.rpn_head."


@pytest.fixture(scope="module")
def tensors():
    """A detector of two classes, as the authors' code saves it."""
    shapes = {f"{RPN}conv": (1024, 1024, 3, 3), f"{RPN}objectness_logits": (15, 1024, 1, 1)}
    shapes |= {f"{RPN}anchor_deltas": (60, 1024, 1, 1), f"{BOX}bbox_pred": (8, 1024)}
    made = tiny.prefixed("backbone.", tiny.clip_resnet().state_dict())
    for name, shape in shapes.items():
        made |= {f"{name}.weight": torch.randn(shape) * 1e-3, f"{name}.bias": torch.randn(shape[0]) * 0.1}
    return made | {f"{BOX}cls_score.weight": torch.randn(2, 1024), f"{BOX}cls_bg_score.weight": torch.zeros(1, 1024)}


def convert(tensors, folder, *classes):
    torch.save({"model": tensors}, folder / "in.pth")
    return main(["convert", str(folder / "in.pth"), "--classes", *classes, "--out", str(folder / "out.pth")])


def test_the_result_opens_alone_in_det_inferencer(tensors, tmp_path):
    assert convert(tensors, tmp_path, "cat", "a\"b'c") == 0
    inferencer = DetInferencer(weights=str(tmp_path / "out.pth"), device="cpu")
    detector = inferencer.model.detector
    assert inferencer.model.dataset_meta["classes"] == inferencer.model.classes == ("cat", "a\"b'c")
    assert torch.equal(detector.roi_head.classifier.embeddings, tensors[f"{BOX}cls_score.weight"])
    assert torch.equal(detector.rpn_head.rpn_reg.bias, tensors[f"{RPN}anchor_deltas.bias"])
    detector.test_cfg.rpn.max_per_img = 5
    assert list(inferencer(layouts.pictures(1, size=(400, 24))[0].pixels)["predictions"][0]) == [
        "labels",
        "scores",
        "bboxes",
    ]


def test_the_class_count_must_fit(tensors, tmp_path, capsys):
    assert convert(tensors, tmp_path, "voc") == 1
    assert "detects 2 classes, but --classes names 20" in capsys.readouterr().err


def test_a_missing_tensor_is_an_error(tensors, tmp_path, capsys):
    assert convert({k: v for k, v in tensors.items() if k != f"{RPN}conv.bias"}, tmp_path, "cat", "dog") == 1
    assert f"lacks {RPN}conv.bias" in capsys.readouterr().err
    assert not (tmp_path / "out.pth").exists()
