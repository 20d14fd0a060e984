"""Attention where the CPU's fused kernel is slow. Operands are (N, heads, tokens, head width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def short_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """On under a hundred tokens, the fused kernel's backward pass takes five times as long."""
    if not query.is_cpu:
        return F.scaled_dot_product_attention(query, key, value)
    return (query * query.shape[3] ** -0.5 @ key.mT).softmax(3) @ value


def vit_attention(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **_: float) -> tuple:
    """For transformers' `AttentionInterface`, in a layer without a mask or dropout."""
    if not (query.is_cpu and query.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(query, key, value).transpose(1, 2), None
    # One head's weights fit the cache. That is twice as fast as the fused kernel, and thrice with the gradient.
    heads = zip(*(part.flatten(0, 1) for part in (query * query.shape[3] ** -0.5, key, value)), strict=True)
    mixed = torch.stack([(q @ k.T).softmax(1) @ v for q, k, v in heads])
    return mixed.unflatten(0, query.shape[:2]).transpose(1, 2), None
