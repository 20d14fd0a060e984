"""The Caption-PL baseline: consistency in tokens rather than in descriptions."""

import torch
from mmdet.registry import MODELS
from torch import Tensor

from cddmsl.models.language.gpt2 import GPT2, PADDING, LanguageModel
from cddmsl.models.objectives.base import Objective, Sizes
from cddmsl.models.views import Part, Views


@MODELS.register_module()
class CaptionPseudoLabels(Objective):
    """An image's or region's greedy caption is GPT-2's target for its twin.

    Each loss is a mean over images: of the caption's cross-entropy per token, or of that mean over the regions.
    """

    needs = ("twins", "v2l")

    def __init__(self, sizes: Sizes, weight: float = 1.0, language_model: str = GPT2) -> None:
        super().__init__()
        self.width, self.weight, self.language_model = sizes.description, weight, language_model

    def load(self, device: torch.device, dtype: torch.dtype) -> None:
        self.language = LanguageModel(self.language_model, self.width, device, dtype)

    def forward(self, views: Views) -> dict[str, Tensor]:
        assert views.v2l
        twins = torch.cat([views.embedding(Part.TWIN_IMAGE), views.embedding(Part.TWIN_REGIONS)])
        sources = torch.cat([views.embedding(Part.IMAGE), views.embedding(Part.REGIONS)]).detach()
        captions = self.language.greedy(views.v2l.mapper(sources))
        losses = self.language.token_losses(views.v2l.mapper(twins), captions).sum(1) / (captions != PADDING).sum(1)
        counts = [len(boxes) for pairs in views.pairs for boxes in pairs.regions]
        image_losses, *region_losses = (self.weight * losses).split([len(counts), *counts])
        return {
            "loss_caption_image": image_losses.mean(),
            "loss_caption_region": torch.stack([own.sum() / max(len(own), 1) for own in region_losses]).mean(),
        }
