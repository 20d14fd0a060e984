"""Boxes as Faster R-CNN's offsets from priors."""

from math import log
from typing import NamedTuple

import torch
from torch import Tensor

_LARGEST_LOG_RATIO = log(1000 / 16)


# `DeltaXYWHBBoxCoder` makes a GPU wait for its constants in every call, and takes 1.6 to 2 times as long on a CPU.
class DeltaCoder(NamedTuple):
    """Priors and boxes are (N, 4), `x1 y1 x2 y2`. Deltas are (N, 4): the centre's shift, then the sides' log ratio."""

    shift_unit: float = 1.0
    ratio_unit: float = 1.0

    def encode(self, priors: Tensor, boxes: Tensor) -> Tensor:
        (origin, unit), (centre, sides) = _centre_and_sides(priors), _centre_and_sides(boxes)
        return torch.cat([(centre - origin) / unit / self.shift_unit, (sides / unit).log() / self.ratio_unit], 1)

    def decode(self, priors: Tensor, deltas: Tensor, image_shape: tuple[int, int]) -> Tensor:
        """The boxes, cut to the image's (height, width)."""
        origin, unit = _centre_and_sides(priors)
        centre = origin + unit * (deltas[:, :2] * self.shift_unit)
        half = unit * (deltas[:, 2:] * self.ratio_unit).clamp(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO).exp() / 2
        boxes = torch.cat([centre - half, centre + half], 1)
        boxes[:, 0::2].clamp_(0, image_shape[1])
        boxes[:, 1::2].clamp_(0, image_shape[0])
        return boxes


def _centre_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
