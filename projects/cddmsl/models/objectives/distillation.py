"""Regularisation towards the initial encoder's descriptions (section 3.2)."""

from mmdet.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from cddmsl.models.objectives.base import Objective, Sizes
from cddmsl.models.views import Part, Views


@MODELS.register_module()
class Distillation(Objective):
    """Mean absolute difference between a labelled image's description now and before training. `weight` is omega."""

    parts = (Part.IMAGE, Part.INITIAL_IMAGE)

    def __init__(self, sizes: Sizes, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, views: Views) -> dict[str, Tensor]:
        target = views.descriptions[Part.INITIAL_IMAGE].detach()
        return {"loss_distill": self.weight * F.l1_loss(views.descriptions[Part.IMAGE][: len(target)], target)}
