"""Descriptive consistency between an image and its twin (section 3.1)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.common.precision import full_precision
from cddmsl.models.objectives.base import Objective, Sizes
from cddmsl.models.views import Part, Views

_LEVELS = {"loss_image": (Part.IMAGE, Part.TWIN_IMAGE), "loss_region": (Part.REGIONS, Part.TWIN_REGIONS)}


@MODELS.register_module()
class ContrastiveHead(Objective):
    """InfoNCE on whole images and on regions, through one projector. Negatives come from the whole batch.

    Args:
        image_weight: The weight of `loss_image`. At zero the term is not computed; likewise `region_weight`.
        symmetric: Average both directions, as the authors' code does. False is Eq. 1, from source to twin.
    """

    def __init__(
        self,
        sizes: Sizes,
        image_weight: float = 1.0,
        region_weight: float = 1.0,
        temperature: float = 1.0,
        symmetric: bool = True,
        out_channels: int = 256,
    ) -> None:
        super().__init__()
        self.temperature, self.symmetric = temperature, symmetric
        width = sizes.description
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, out_channels))
        weights = zip(_LEVELS, (image_weight, region_weight), strict=True)
        self.weights = {name: weight for name, weight in weights if weight}
        self.parts = tuple(part for name in self.weights for part in _LEVELS[name])

    def rows(self, views: Views) -> dict[str, Tensor]:
        return {name: self.project(*(views.descriptions[part] for part in _LEVELS[name])) for name in self.weights}

    def project(self, sources: Tensor, twins: Tensor) -> Tensor:
        """Positive pairs, (n, width) twice -> (n, 2 * out_channels): their two unit vectors, side by side."""
        with full_precision(sources.device):
            return torch.cat([F.normalize(self.projector(view.float())) for view in (sources, twins)], 1)

    def batch_loss(self, name: str, rows: Tensor) -> Tensor:
        """With no rows the loss is zero."""
        sources, twins = rows.chunk(2, 1)
        with full_precision(rows.device):
            logits = sources @ twins.T / self.temperature
        directions = (1, 0) if self.symmetric else (1,)
        total = torch.stack([-logits.log_softmax(axis).diagonal().sum() for axis in directions]).mean()
        return self.weights[name] * total / max(len(rows), 1)
