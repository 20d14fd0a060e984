"""ResNet's parts, with frozen norms folded into the convolutions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.common.precision import active_type
from cddmsl.models.ops.spectral import spectral_conv, spectral_pays
from cddmsl.models.ops.weight_cache import WeightCache


class NormConv(nn.Module):
    """A convolution and the frozen norm after it, `conv(x) * scale + shift`, run as one convolution."""

    scale: Tensor
    shift: Tensor

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.stride, self.padding = stride, size // 2
        self.weight = nn.Parameter(torch.zeros(outputs, inputs, size, size).to(memory_format=torch.channels_last))
        self.register_buffer("scale", torch.ones(outputs))
        self.register_buffer("shift", torch.zeros(outputs))
        self._folded = WeightCache()

    def folded_weight(self, dtype: torch.dtype) -> Tensor:
        weight, scale = self.weight, self.scale
        return self._folded.get(lambda: (weight * scale.view(-1, 1, 1, 1)).to(dtype), dtype, weight, scale)

    @torch.no_grad()
    def rounded(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The fp32 `weight` and `shift` that give, in any type, the kernel and the bias of a pass in `dtype`."""
        scale = self.scale.view(-1, 1, 1, 1)
        return (self.folded_weight(dtype) / scale).where(scale != 0, self.weight), self.shift.to(dtype).float()

    def forward(self, x: Tensor, shifted: bool = True) -> Tensor:
        weight = self.folded_weight(active_type(x))
        if shifted and self.stride == self.padding == 1 and spectral_pays(x):
            return spectral_conv(x.to(weight.dtype), weight, self.shift.to(weight.dtype))
        return F.conv2d(x, weight, self.shift if shifted else None, self.stride, self.padding)


class Bottleneck(nn.Module):
    """A residual block.

    Args:
        halves: Halve the map. CLIP does so by averaging; with `strided`, every other cell is taken, as in ResNet.
    """

    def __init__(self, inputs: int, width: int, halves: bool = False, strided: bool = False) -> None:
        super().__init__()
        strided &= halves
        self.conv1 = NormConv(inputs, width, 1)
        self.conv2 = NormConv(width, width, 3, stride=2 if strided else 1)
        self.conv3 = NormConv(width, 4 * width, 1)
        self.pool = nn.AvgPool2d(2) if halves and not strided else nn.Identity()
        self.shortcut_pool = nn.AvgPool2d(1, stride=2) if strided else self.pool
        self.shortcut = NormConv(inputs, 4 * width, 1) if halves or inputs != 4 * width else None

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.conv1(x), self.shortcut(self.shortcut_pool(x)) if self.shortcut else x)

    def finish(self, reduced: Tensor, shortcut: Tensor) -> Tensor:
        """The block after its two input branches, which the region encoder computes in another order."""
        return self.conv3(self.pool(self.conv2(reduced.relu_()).relu_())).add_(shortcut).relu_()


class AttentionPool(nn.Module):
    """CLIP's attention pool for the one query whose output is used.

    The key projection is folded into that query and the value projection follows the averaging, so neither
    runs per token. The positions are projected apart, and the mean token is a mean of the cells' results, so the
    tokens are never built. A key bias would cancel in the softmax, so there is none.
    """

    def __init__(self, side: int, channels: int, heads: int, outputs: int) -> None:
        super().__init__()
        self.heads = heads
        self.positional_embedding = nn.Parameter(torch.zeros(side * side + 1, channels))
        self.q_proj = nn.Linear(channels, channels)
        self.k_proj = nn.Linear(channels, channels, bias=False)
        self.v_proj = nn.Linear(channels, channels)
        self.c_proj = nn.Linear(channels, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """(N, C, side, side) -> (N, outputs), fp32."""
        cells, positions = x.flatten(2).transpose(1, 2), self.positional_embedding
        per_head = (self.heads, x.shape[1] // self.heads)
        keys, values = (layer.weight.to(active_type(x)).unflatten(0, per_head) for layer in (self.k_proj, self.v_proj))
        query = self.q_proj(cells.mean(1) + positions[0]).unflatten(1, per_head).transpose(0, 1) * per_head[1] ** -0.5
        of_cells = (cells @ (query @ keys).transpose(0, 1).contiguous().mT).mT.float()  # (N, heads, cells)
        of_positions = (query @ (keys @ positions.T)).transpose(0, 1)
        attention = (torch.cat([of_cells.mean(2, keepdim=True), of_cells], 2) + of_positions).softmax(2)
        averaged = (attention[..., 1:] + attention[..., :1] / cells.shape[1]) @ cells
        mixed = averaged.transpose(0, 1) @ values.mT + attention.transpose(0, 1) @ (values @ positions.T).mT
        return self.c_proj(mixed.transpose(0, 1).flatten(1) + self.v_proj.bias).float()
