"""ClipCap: a mapper learns to make a frozen GPT-2 caption images."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor

from cddmsl.common.precision import autocast, compute_type
from cddmsl.models.language.gpt2 import GPT2, PADDING, LanguageModel
from cddmsl.models.language.mapper import Mapper


@MODELS.register_module()
class ClipCap(BaseModel):
    """The defaults are the paper's size. `init_weights` loads `language_model`, from the hub or a folder."""

    def __init__(
        self,
        embed_dim: int,
        width: int = 768,
        image_tokens: int = 40,
        prefix_tokens: int = 40,
        layers: int = 8,
        language_model: str = GPT2,
        precision: str = "auto",
    ) -> None:
        super().__init__()
        self.mapper = Mapper(embed_dim, width, image_tokens, prefix_tokens, layers)
        self.width, self.language_model, self.precision = width, language_model, precision

    @property
    def compute_type(self) -> torch.dtype:
        return compute_type(self.precision, self.mapper.prefix_const.device)

    def init_weights(self) -> None:
        device = self.mapper.prefix_const.device
        self.language = LanguageModel(self.language_model, self.width, device, self.compute_type)

    def forward(self, embedding: Sequence[Tensor], caption: Sequence[str], mode: str = "loss") -> dict[str, Tensor]:
        return {"loss_caption": self.token_losses(torch.stack(list(embedding)), caption).mean()}

    def token_losses(self, embeddings: Tensor, captions: Sequence[str]) -> Tensor:
        """The cross-entropy, in nats, of each token of `captions`, given the images' (N, embed_dim) embeddings."""
        tokens = self.language.encode(captions)
        with autocast(self.precision, embeddings.device):
            return self.language.token_losses(self.mapper(embeddings), tokens)[tokens != PADDING]
