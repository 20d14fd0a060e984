"""Against outputs of the authors' code on seeded full-size weights, which lie outside the repository."""

import sys

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine.registry import init_default_scope
from torchvision.ops import box_iou

import tiny
from cddmsl.cli.main import main
from cddmsl.common.tensors import Tensors
from cddmsl.datasets.images import decode
from cddmsl.experiment.settings import read_config
from cddmsl.models.detectors.faster_rcnn.box_heads import focal_loss
from cddmsl.models.detectors.faster_rcnn.encoder_weights import load_image_tower
from cddmsl.models.views import Part
from cddmsl.prediction.predictor import Predictor

PARITY = tiny.SHARED / "parity"
pytestmark = pytest.mark.skipif(not PARITY.is_dir(), reason="the authors' reference outputs are absent")
INPUTS = {"boxes", "labels"}
DETECTIONS = {"detection_boxes", "detection_scores", "detection_labels"}


@pytest.fixture(scope="module")
def expected():
    return {key: torch.from_numpy(value) for key, value in np.load(PARITY / "expected.npz").items()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    tiny.spawn(sys.executable, PARITY / "make_inputs.py", folder)
    words = ["convert", folder / "cddmsl_detector.pth", "--classes", "cityscapes", "--out", folder / "converted.pth"]
    assert main(list(map(str, words))) == 0
    return folder


@pytest.fixture(scope="module")
def model(files):
    """The paper's config with the converted detector, and the teacher and projector of the authors' file."""
    init_default_scope("mmdet")
    names = {"pretrained": "regionclip.pth", "v2l.checkpoint": "clipcap.pt", "class_embeddings": "class_embeddings.pth"}
    options = {f"model.{key}": str(files / name) for key, name in names.items()} | {"model.precision": "fp32"}
    model = MODELS.build(read_config(tiny.CITY, options).model)
    model.init_weights()
    converted = Tensors.of(files, torch.load(files / "converted.pth")).under("detector.")
    # RegionCLIP's file holds the detector's backbone, beside a teacher of the same shapes.
    assert torch.equal(model.detector.backbone.layer2[0].conv2.weight, converted["backbone.layer2.0.conv2.weight"])
    converted.fill(model.detector)
    authors = Tensors.of(files, torch.load(files / "cddmsl_detector.pth"))
    load_image_tower(model._initial[0], authors.under("offline_backbone."))
    authors.under("projector.").fill(model.objectives.contrastive.projector)
    return model


@torch.no_grad()
def test_every_tensor_and_loss(model, files, expected):
    def read(view):
        return [torch.from_numpy(decode(files / f"{view}_{n}.png")).permute(2, 0, 1) for n in range(2)]

    samples = [DetDataSample(metainfo={"img_shape": (224, 320)}) for _ in range(2)]
    batch = model.data_preprocessor({"inputs": read("source"), "twins": read("stylised"), "data_samples": samples})
    detector, boxes = model.detector, list(expected["boxes"].float())
    views = model.views(batch["inputs"], samples, batch["twins"])
    features, views.labelled.regions = views.labelled.features, boxes
    views.describe(Part)
    embedded, described = {part: views.embedding(part) for part in Part}, views.descriptions
    logits, deltas = detector.roi_head(features(bbox2roi(boxes)))
    head = detector.roi_head

    found = {
        "res4_channel_mean": features.maps.mean((2, 3)),
        "rpn_objectness": detector.rpn_head(features.maps)[..., 0].permute(0, 3, 1, 2),
        "anchors": detector.rpn_head.prior_generator.grid_priors([(14, 20)], device="cpu")[0][:30],
        "image_embedding": torch.stack([embedded[Part.IMAGE], embedded[Part.TWIN_IMAGE]]),
        "image_description": torch.stack([described[Part.IMAGE], described[Part.TWIN_IMAGE]]),
        "teacher_description": described[Part.INITIAL_IMAGE],
        "region_embedding": torch.stack([embedded[Part.REGIONS], embedded[Part.TWIN_REGIONS]]),
        "region_description": torch.stack([described[Part.REGIONS], described[Part.TWIN_REGIONS]]),
        "class_logits": logits,
        "box_deltas": deltas.flatten(1),
        "loss_class": focal_loss(logits, expected["labels"].long(), head.focal_gamma, head.background_weight),
    }
    rows = {("contrastive", name): own for name, own in model.objectives.contrastive.rows(views).items()}
    found |= model.batch_losses(rows) | model.objectives.distillation(views)

    assert set(found) == set(expected) - INPUTS - DETECTIONS
    assert {key: value.shape for key, value in found.items()} == {key: expected[key].shape for key in found}
    errors = {key: tiny.relative_error(value, expected[key]) for key, value in found.items()}
    assert max(errors.values()) < 1e-4, errors


def test_detections_of_the_converted_checkpoint(files, expected):
    predictor = Predictor(files / "converted.pth", score_thr=0.05, precision="fp32", one_class=False)
    found = predictor(decode(files / "scene.png"))[:100]  # The authors' limit.

    labels = torch.tensor([predictor.classes.index(name) for name in found.labels])
    same = box_iou(expected["detection_boxes"], torch.tensor(found.boxes)) > 0.99
    same &= expected["detection_labels"][:, None] == labels
    same &= (expected["detection_scores"][:, None] - torch.tensor(found.scores)).abs() < 1e-3
    assert len(labels) == 100
    assert same.any(1).sum() >= 98
