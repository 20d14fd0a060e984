"""A linear layer that prepares its weight once, for as long as the weight stands still."""

import torch
from torch import Tensor, nn

from cddmsl.models.precision import active_type


class KeptLinear(nn.Linear):
    """On a CPU in bf16, casting and packing the weights on every call took a third of OWL-ViT's time."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self._kept: tuple[tuple, Tensor] | None = None

    def train(self, mode: bool = True) -> "KeptLinear":
        if mode and self.weight.requires_grad:  # Fused optimisers change a weight but not its version.
            self._kept = None
        return super().train(mode)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        learns = weight.requires_grad and (self.training or torch.is_grad_enabled())
        native = x.is_cpu and active_type(x) == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
        if learns or x.requires_grad or not native:
            return super().forward(x)
        state = (weight.data_ptr(), weight._version)
        if not self._kept or self._kept[0] != state:
            self._kept = (state, torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), x[..., 0].numel()))
        return torch.ops.mkldnn._linear_pointwise(x.bfloat16(), self._kept[1], self.bias.bfloat16(), "none", [], "")
