"""Raise a detector's limits where images hold more objects than its defaults allow for."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cddmsl.datasets.records import Kind
from cddmsl.planning.parts import Survey, records_of
from cddmsl.planning.recipes import Setup

_ROOM = 2  # Detections for each object of the fullest image: new images may be fuller, and some detections are wrong.
_CANDIDATES = 6  # Before NMS, for each detection that is kept.
_PATCHES_PER_OBJECT = 1.5  # OWL-ViT gives one box for each patch.
_PATCH, _MOST_PATCHES = 32, 64  # In pixels, and along one side.
_MOST_SAMPLES = 512  # The paper's.

# What the shipped configs set.
_DETECTIONS, _PATCHES, _GRIDS = 100, 24, (1, 1, 1, 2, 2, 3)
_PROPOSALS, _SAMPLES = "model.test_cfg.rpn.max_per_img", "model.train_cfg.rcnn.sampler.num"
_RESNET = {
    _PROPOSALS: 64,
    _SAMPLES: 32,
    "model.test_cfg.rpn.nms_pre": 1000,
    "model.test_cfg.rcnn.max_per_img": _DETECTIONS,
    "model.train_cfg.rpn_proposal.max_per_img": 128,
    "model.train_cfg.rpn_proposal.nms_pre": 1000,
}


@dataclass(frozen=True)
class Crowding:
    """Objects in the mean and in the fullest training image, and in the fullest image of all."""

    mean: float
    most_in_training: int
    most: int

    @classmethod
    def of(cls, data: Survey) -> "Crowding":
        trained = [int((record.kinds != Kind.CROWD).sum()) for record in records_of(data.labelled)]
        tested = [int((record.kinds != Kind.CROWD).sum()) for record in records_of(data.tests)]
        return cls(float(np.mean(trained)), max(trained), max(trained + tested))

    @property
    def detections(self) -> int:
        return max(_ROOM * self.most, _DETECTIONS)


def owlvit_options(crowding: Crowding) -> dict[str, Any]:
    """The settings that must change, by their dotted key."""
    options: dict[str, Any] = {}
    if crowding.detections > _DETECTIONS:
        options["model.test_cfg.max_per_img"] = crowding.detections
        options["model.test_cfg.nms_pre"] = _CANDIDATES * crowding.detections
    side = int(np.clip(math.ceil((_PATCHES_PER_OBJECT * crowding.most_in_training) ** 0.5), _PATCHES, _MOST_PATCHES))
    if side > _PATCHES:
        options["input_size"] = side * _PATCH
    # A mosaic holds the objects of all its images.
    grids = [grid for grid in _GRIDS if grid == 1 or _PATCHES_PER_OBJECT * grid**2 * crowding.mean <= side**2]
    if len(grids) < len(_GRIDS):
        options["train_dataloader.dataset.mosaic.grids"] = grids
    return options


def fit_owlvit(setup: Setup, crowding: Crowding) -> Setup:
    options = owlvit_options(crowding)
    side = options.get("input_size", setup.side)
    cost = (side / setup.side) ** 2
    return _changed(replace(setup, side=side), options, cost, cost)


def fit_resnet(setup: Setup, crowding: Crowding) -> Setup:
    proposals, trained = _ROOM * crowding.most, _ROOM * crowding.most_in_training
    samples = min(math.ceil(_ROOM * crowding.mean), _MOST_SAMPLES)
    wanted = (proposals, samples, _CANDIDATES * proposals, crowding.detections, trained, _CANDIDATES * trained)
    now = {key: setup.settings.get(key, value) for key, value in _RESNET.items()}
    raised = {key: value for key, value in zip(now, wanted, strict=True) if value > now[key]}
    # The regions are taken to cost half of the time.
    training, testing = ((1 + raised.get(key, now[key]) / now[key]) / 2 for key in (_SAMPLES, _PROPOSALS))
    return _changed(setup, raised, training, testing)


def _changed(setup: Setup, settings: dict[str, Any], training_cost: float, testing_cost: float) -> Setup:
    return replace(
        setup,
        settings={**setup.settings, **settings},
        burn_in_step=setup.burn_in_step * training_cost,
        joint_step=setup.joint_step * training_cost,
        test_image=setup.test_image * testing_cost,
        tiles=setup.tiles * testing_cost,
    )
