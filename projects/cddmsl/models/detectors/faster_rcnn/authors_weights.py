"""Detectors trained with the authors' Detectron2 code."""

from pathlib import Path

from torch import nn

from cddmsl.common.errors import InputError
from cddmsl.common.tensors import Tensors, open_weights
from cddmsl.models.detectors.faster_rcnn.encoder_weights import load_image_tower

_RPN_LAYERS = {"rpn_conv": "conv", "rpn_cls": "objectness_logits", "rpn_reg": "anchor_deltas"}


def load_detector(backbone: nn.Module, rpn_head: nn.Module, roi_head: nn.Module, path: Path) -> None:
    """Fill the parts of a `FasterRCNNC4` with the paper's head. The teacher and projector serve training only."""
    tensors = Tensors.of(path, open_weights(path))
    rpn, box = tensors.under("proposal_generator.rpn_head."), tensors.under("roi_heads.box_predictor.")
    embeddings = box["test_cls_score.weight" if "test_cls_score.weight" in box.names() else "cls_score.weight"]
    classes = len(roi_head.state_dict()["classifier.embeddings"])
    if len(embeddings) != classes:
        raise InputError(f"{path} detects {len(embeddings)} classes, but --classes names {classes}.")
    if box["cls_bg_score.weight"].any():
        raise InputError(f"{path} has a learned background embedding, and CDDMSL's is zero. It is another model.")

    load_image_tower(backbone, tensors.under("backbone."))
    parts = ("weight", "bias")
    rpn.fill(rpn_head, {f"{own}.{p}": rpn[f"{theirs}.{p}"] for own, theirs in _RPN_LAYERS.items() for p in parts})
    box.fill(roi_head, {"classifier.embeddings": embeddings} | {f"box.{p}": box[f"bbox_pred.{p}"] for p in parts})
