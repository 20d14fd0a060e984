"""Regularisation towards the initial encoder's descriptions (section 3.2)."""

from collections.abc import Mapping

from mmdet.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from cddmsl.models.objectives.base import Objective
from cddmsl.models.views import Part, Views


@MODELS.register_module()
class Distillation(Objective):
    """Mean absolute difference between the source's description now and before training. `weight` is omega."""

    parts = (Part.IMAGE, Part.INITIAL_IMAGE)

    def __init__(self, width: int, weight: float = 1.0) -> None:
        super().__init__(width)
        self.weight = weight

    def forward(self, views: Views, descriptions: Mapping[Part, Tensor]) -> dict[str, Tensor]:
        target = descriptions[Part.INITIAL_IMAGE].detach()
        return {"loss_distill": self.weight * F.l1_loss(descriptions[Part.IMAGE], target)}
