"""The choice of anchors and proposals to train on. No shape depends on a value, so a GPU never waits for it."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F

from cddmsl.common.errors import InputError
from cddmsl.models.detectors.faster_rcnn.deltas import DeltaCoder


class Examples(NamedTuple):
    """n priors of one image. Where too few qualify, the last rows only fill up, and no loss may count them."""

    rows: Tensor  # (n,) indices into the priors
    priors: Tensor  # (n, 4)
    counted: Tensor  # (n,) bool
    positive: Tensor  # (n,) bool
    labels: Tensor  # (n,) and
    boxes: Tensor  # (n, 4): each positive's object

    @property
    def divisor(self) -> Tensor:
        return self.counted.sum().clamp(min=1)

    def targets(self, coder: DeltaCoder) -> Tensor:
        """(n, 4) deltas, which are zero except for the positives."""
        return torch.where(self.positive[:, None], coder.encode(self.priors, self.boxes), 0)


class ExampleSampler:
    """Draws as `RandomSampler`, which is a little faster but waits four times an image and ignores the image's seed."""

    def __init__(self, assigner: Mapping, sampler: Mapping) -> None:
        self.assigner, stock = TASK_UTILS.build(assigner), TASK_UTILS.build(sampler)
        if type(stock).__name__ != "RandomSampler" or stock.neg_pos_ub >= 0:
            raise InputError(f"model.train_cfg has the sampler {dict(sampler)}. Use RandomSampler without neg_pos_ub.")
        self.count, self.most_positives = stock.num, int(stock.num * stock.pos_fraction)
        self.adds_objects = stock.add_gt_as_proposals

    def __call__(self, priors: Tensor, sample: DetDataSample) -> Examples:
        objects = sample.gt_instances
        matched = self.assigner.assign(InstanceData(priors=priors), objects, sample.ignored_instances)
        if self.adds_objects:
            priors = torch.cat([objects.bboxes, priors])
            matched.add_gt_(objects.labels)
        order = torch.randperm(len(priors), generator=torch.Generator().manual_seed(sample.seed))
        order = order.to(priors.device, non_blocking=True)
        kinds = matched.gt_inds[order]
        positive = (kinds > 0) & ((kinds > 0).cumsum(0) <= self.most_positives)
        ranks, places = (2 * positive + (kinds == 0)).sort(descending=True, stable=True)
        ranks, rows = ranks[: self.count], order[places[: self.count]]
        boxes = F.pad(objects.bboxes, (0, 0, 1, 0))[matched.gt_inds[rows].clamp(min=0)]
        return Examples(rows, priors[rows], ranks > 0, ranks == 2, matched.labels[rows].clamp(min=0), boxes)
