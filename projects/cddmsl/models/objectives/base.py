"""The interface of a training signal."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cddmsl.models.views import Part, Views


class Sizes(NamedTuple):
    """The wrapper passes this to an objective's constructor, as `sizes`."""

    description: int
    feature_map: int


class Objective(nn.Module):
    """A term of the joint stage's loss. It may own parameters, which are trained and saved with the model.

    A batch can be spread over processes and passes. A loss that is a mean over images comes from `forward`. One
    that compares images with each other comes from `rows` and `batch_loss`. Either way its name starts with
    `loss_`, it is already weighted, and every process gives the same names.

    Attributes:
        parts: What it reads from `views.descriptions`. All objectives' parts share one mapper call.
        needs: Which of "twins", "unlabelled", "v2l" and "teacher" it reads. The teacher, a moving average of the
            detector, is then built; the others are checked for before step one.
    """

    parts: tuple[Part, ...] = ()
    needs: tuple[str, ...] = ("twins",)

    def load(self, device: torch.device, dtype: torch.dtype) -> None:
        """Open any files, when training starts."""

    def forward(self, views: Views) -> dict[str, Tensor]:
        return {}

    def rows(self, views: Views) -> dict[str, Tensor]:
        """For each loss of `batch_loss`, these images' (n, C) rows."""
        return {}

    def batch_loss(self, name: str, rows: Tensor) -> Tensor:
        """The loss `name`, from the rows of the whole batch. It may use no parameter."""
        raise NotImplementedError
