"""Weights that a CPU folds, casts or packs once, for as long as their values stay the same."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from cddmsl.common.precision import active_type, full_precision


@cache
def _probe(length: int) -> Tensor:
    return torch.arange(1, length + 1).sin()


class WeightCache:
    """Compares a projection of the values, because fused optimisers and writes to `.data` leave no other trace."""

    def __init__(self) -> None:
        self._entry: tuple[Tensor, Tensor] | None = None

    def get(self, prepare: Callable[[], Tensor], dtype: torch.dtype, weight: Tensor, *vectors: Tensor) -> Tensor:
        """`prepare()`, which makes a tensor of `dtype` from `weight` (outputs, inputs, ...) and `vectors`."""
        # A GPU prepares a weight faster than it can report a comparison.
        if not weight.is_cpu or (weight.requires_grad and torch.is_grad_enabled()):
            self._entry = None
            return prepare()
        rows = weight.detach().movedim(1, -1).flatten(1)
        with full_precision(weight.device):
            key = torch.cat([rows @ _probe(rows.shape[1]).to(rows.dtype), *vectors])
        if not (self._entry and self._entry[1].dtype == dtype and torch.equal(self._entry[0], key)):
            self._entry = (key, prepare())
        return self._entry[1]


class KeptLinear(nn.Linear):
    """On a CPU in bf16, casting and packing the weights on every call took a third of OWL-ViT's time."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias, self._packed = layer.weight, layer.bias, WeightCache()

    def forward(self, x: Tensor) -> Tensor:
        learns = x.requires_grad or (self.weight.requires_grad and torch.is_grad_enabled())
        if learns or not (x.is_cpu and active_type(x) == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()):
            return super().forward(x)

        # torch has no public route to packed weights. Its upper bound in requirements.txt covers these operators.
        def pack() -> Tensor:
            return torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16(), x[..., 0].numel())

        packed = self._packed.get(pack, torch.bfloat16, self.weight)
        return torch.ops.mkldnn._linear_pointwise(x.bfloat16(), packed, self.bias.bfloat16(), "none", [], "")
