"""ResNet's parts, with frozen norms folded into the convolutions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.models.precision import active_type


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
        self._folded: tuple[tuple, Tensor] | None = None
        self._learning = False  # From the first pass with a gradient until `eval()`.

    def train(self, mode: bool = True) -> "NormConv":
        self._learning &= mode
        return super().train(mode)

    def folded_weight(self, dtype: torch.dtype) -> Tensor:
        """Kept between calls, except while learning: fused optimisers change a weight but not its version."""
        self._learning |= self.weight.requires_grad and torch.is_grad_enabled()
        state = (dtype, self.weight.data_ptr(), self.weight._version, self.scale._version)
        if not self._learning and self._folded and self._folded[0] == state:
            return self._folded[1]
        folded = (self.weight * self.scale.view(-1, 1, 1, 1)).to(dtype)
        self._folded = None if self._learning else (state, folded)
        return folded

    def forward(self, x: Tensor, shifted: bool = True) -> Tensor:
        weight = self.folded_weight(active_type(x))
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
    runs per token. A key bias would cancel in the softmax, so there is none.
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
        cells = x.flatten(2).transpose(1, 2)
        tokens = torch.cat([cells.mean(1, keepdim=True), cells], 1) + self.positional_embedding.to(x.dtype)
        per_head = (self.heads, x.shape[1] // self.heads)
        query = self.q_proj(tokens[:, 0]).unflatten(1, per_head) * per_head[1] ** -0.5
        query = (query.transpose(0, 1) @ self.k_proj.weight.unflatten(0, per_head)).transpose(0, 1)
        attention = (query @ tokens.mT).float().softmax(-1).to(tokens.dtype)  # (N, heads, tokens)
        values = (attention @ tokens).transpose(0, 1) @ self.v_proj.weight.unflatten(0, per_head).mT
        return self.c_proj(values.transpose(0, 1).flatten(1) + self.v_proj.bias).float()
