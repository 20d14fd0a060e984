"""OWL-ViT's image tower: transformers' layers, with our fast paths for a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from cddmsl.common.errors import InputError
from cddmsl.common.precision import full_precision
from cddmsl.models.detector import ImageEncoder
from cddmsl.models.ops.attention import vit_attention
from cddmsl.models.ops.weight_cache import KeptLinear


class OwlEncoder(ImageEncoder):
    """Gives each patch a token. The attributes are named as in transformers.

    Args:
        trained_layers: How many of the last layers learn. None is all of them.
        with_cp: Save memory by computing activations again in the backward pass.
    """

    def __init__(self, model: Any, trained_layers: int | None = None, with_cp: bool = False) -> None:
        from transformers import AttentionInterface  # Slow to import, and the other detector does without it.

        super().__init__()
        if not isinstance(trained_layers, int | None):
            raise InputError(f"model.backbone.trained_layers is {trained_layers!r}. Give a number, or None for all.")
        self.vision_model, self.layer_norm = model.base_model.vision_model, model.layer_norm
        self.class_head, self.trained_layers, self.with_cp = model.class_head, trained_layers, with_cp
        vision = model.config.vision_config
        self.patch, self.width = vision.patch_size, vision.hidden_size
        self.embed_dim = model.config.text_config.hidden_size
        self.input_size = vision.image_size // self.patch // 2 * self.patch  # A quarter of a detection's cost.
        AttentionInterface.register("cddmsl", vit_attention)
        self.vision_model.set_attn_implementation("cddmsl")
        layers = self.vision_model.encoder.layers
        for name, layer in list(layers.named_modules()):
            if type(layer) is nn.Linear:
                layers.set_submodule(name, KeptLinear(layer))
        fixed = layers[: 0 if trained_layers is None else max(len(layers) - trained_layers, 0)]
        for module in (self.vision_model.embeddings, self.vision_model.pre_layernorm, fixed):
            module.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        """Normalised RGB (N, 3, H, W) -> (N, H // patch, W // patch, width) fp32."""
        tower = self.vision_model
        tokens = tower.pre_layernorm(tower.embeddings(images, interpolate_pos_encoding=True))
        recomputes = self.with_cp and torch.is_grad_enabled()
        for layer in tower.encoder.layers:
            tokens = checkpoint(layer, tokens, None, use_reentrant=False) if recomputes else layer(tokens, None)
        tokens = tower.post_layernorm(tokens)
        return self.layer_norm(tokens[:, 1:] * tokens[:, :1]).unflatten(1, (images.shape[2] // self.patch, -1))

    def project(self, tokens: Tensor) -> Tensor:
        """(..., width) -> (..., embed_dim) fp32, in the space of the class names. Not of unit length."""
        return self.class_head.dense0(tokens).float()

    def logits(self, tokens: Tensor, queries: Tensor) -> Tensor:
        """(..., width) and (classes, embed_dim) -> (..., classes) fp32. In 16 bits the scores would tie."""
        head, embeddings = self.class_head, self.project(tokens)
        with full_precision(tokens.device):
            cosines = F.normalize(embeddings, dim=-1) @ F.normalize(queries).T
            return (cosines + head.logit_shift(tokens)) * (F.elu(head.logit_scale(tokens)) + 1)

    def embed(self, images: Tensor) -> Tensor:
        """The mean patch, so that images and regions share one space and one mapper."""
        return self.project(self(images).mean((1, 2)))
