"""Descriptive consistency between an image and its twin (section 3.1)."""

from collections.abc import Mapping

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.models.objectives.base import Objective
from cddmsl.models.objectives.gather import rows_of_all_processes
from cddmsl.models.precision import full_precision
from cddmsl.models.views import Part, Views


@MODELS.register_module()
class ContrastiveHead(Objective):
    """InfoNCE on whole images and on regions, through one projector. Negatives come from all processes.

    Args:
        image_weight: The weight of `loss_image`. At zero the term is not computed; likewise `region_weight`.
        symmetric: Average both directions, as the authors' code does. False is Eq. 1, from source to twin.
    """

    def __init__(
        self,
        width: int,
        image_weight: float = 1.0,
        region_weight: float = 1.0,
        temperature: float = 1.0,
        symmetric: bool = True,
        out_channels: int = 256,
    ) -> None:
        super().__init__(width)
        self.temperature, self.symmetric = temperature, symmetric
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, out_channels))
        levels = (
            ("loss_image", image_weight, (Part.IMAGE, Part.TWIN_IMAGE)),
            ("loss_region", region_weight, (Part.REGIONS, Part.TWIN_REGIONS)),
        )
        self.levels = [(name, weight, pair) for name, weight, pair in levels if weight]
        self.parts = tuple(part for *_, pair in self.levels for part in pair)

    def forward(self, views: Views, descriptions: Mapping[Part, Tensor]) -> dict[str, Tensor]:
        return {
            name: weight * self.info_nce(descriptions[source], descriptions[twin])
            for name, weight, (source, twin) in self.levels
        }

    def info_nce(self, sources: Tensor, twins: Tensor) -> Tensor:
        """Row i of `sources` and of `twins`, both (n, width), is a positive pair. With no rows the loss is zero."""
        with full_precision(sources.device):
            pairs = torch.cat([F.normalize(self.projector(view.float())) for view in (sources, twins)], 1)
            sources, twins = rows_of_all_processes(pairs).chunk(2, 1)
            logits = sources @ twins.T / self.temperature
            directions = (1, 0) if self.symmetric else (1,)
            total = torch.stack([-logits.log_softmax(axis).diagonal().sum() for axis in directions]).mean()
            return total / max(len(logits), 1)
