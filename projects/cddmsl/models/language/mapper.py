"""ClipCap's transformer mapper, from an image embedding to a prefix for GPT-2."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cddmsl.models.ops.attention import short_attention

HEADS = 8  # ClipCap's files do not record it.
# With more tokens than this in a detector's step, a CPU makes their activations again in the backward pass.
CPU_MOST_KEPT = 2048


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_queries = nn.Linear(width, width, bias=False)
        self.to_keys_values = nn.Linear(width, 2 * width, bias=False)
        self.project = nn.Linear(width, width)

    def forward(self, tokens: Tensor, last: int) -> Tensor:
        parts = (self.to_queries(tokens[:, -last:]), *self.to_keys_values(tokens).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        return self.project(short_attention(query, key, value).transpose(1, 2).flatten(2))


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.attn, self.norm2 = nn.LayerNorm(width), _Attention(width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(width, 2 * width), act=nn.ReLU(), fc2=nn.Linear(2 * width, width))
        )

    def forward(self, tokens: Tensor, last: int) -> Tensor:
        """(N, T, width) -> the outputs of the `last` tokens alone."""
        tokens = tokens[:, -last:] + self.attn(self.norm1(tokens), last)
        return tokens + self.mlp(self.norm2(tokens))


class Mapper(nn.Module):
    """The embedding becomes `image_tokens` tokens, which `prefix_tokens` learned ones then read."""

    def __init__(self, embed_dim: int, width: int, image_tokens: int, prefix_tokens: int, layers: int) -> None:
        super().__init__()
        self.linear = nn.Linear(embed_dim, image_tokens * width)
        self.prefix_const = nn.Parameter(torch.randn(prefix_tokens, width))
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))

    def forward(self, embeddings: Tensor, last: int | None = None) -> Tensor:
        """(N, embed_dim), not normalised -> the prefix (N, prefix_tokens, width) in fp32, or its `last` tokens."""
        prefix_tokens, width = self.prefix_const.shape
        image = self.linear(embeddings).unflatten(1, (-1, width))
        tokens = torch.cat([image.float(), self.prefix_const.expand(len(embeddings), -1, -1)], 1)
        recomputes = embeddings.requires_grad and tokens.is_cpu and tokens.shape[:2].numel() > CPU_MOST_KEPT
        *early, final = self.layers
        for layer in early:
            inputs = tokens, tokens.shape[1]
            tokens = checkpoint(layer, *inputs, use_reentrant=False) if recomputes else layer(*inputs)
        return final(tokens, last or prefix_tokens)
