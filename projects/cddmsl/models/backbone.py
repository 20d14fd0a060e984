"""CLIP's ResNet, with frozen norms folded into its convolutions."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.models.detector import ImageEncoder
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
    """CLIP's residual block, which downsamples by averaging where ResNet uses a stride."""

    def __init__(self, inputs: int, width: int, halves: bool = False) -> None:
        super().__init__()
        self.conv1 = NormConv(inputs, width, 1)
        self.conv2 = NormConv(width, width, 3)
        self.conv3 = NormConv(width, 4 * width, 1)
        self.pool = nn.AvgPool2d(2) if halves else nn.Identity()
        self.shortcut = NormConv(inputs, 4 * width, 1) if halves or inputs != 4 * width else None

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.conv1(x), self.shortcut(self.pool(x)) if self.shortcut else x)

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


def _stage(inputs: int, width: int, blocks: int, halves: bool) -> nn.Sequential:
    return nn.Sequential(Bottleneck(inputs, width, halves), *(Bottleneck(4 * width, width) for _ in range(blocks - 1)))


@MODELS.register_module()
class CLIPResNet(ImageEncoder):
    """CLIP's image encoder as a C4 backbone; the defaults are RN50. Weights come from `cddmsl.weights.clip`.

    Args:
        input_size: The side of the square images that the attention pool was trained on.
        frozen_stages: 0 fixes the stem, 1 the stem and `layer1`, and so on. Norms are always fixed.
        frozen_pool: Fix the attention pool too.
        init_cfg: Unused. MMDetection's `init_detector` writes this key.
    """

    stride = 16

    def __init__(
        self,
        depths: Sequence[int] = (3, 4, 6, 3),
        width: int = 64,
        embed_dim: int = 1024,
        input_size: int = 224,
        frozen_stages: int = 1,
        frozen_pool: bool = False,
        init_cfg: None = None,
    ) -> None:
        super().__init__()
        self.embed_dim, self.input_size = embed_dim, input_size
        self.map_channels, self.grid_channels, self.grid_side = 16 * width, 32 * width, input_size // 32
        self.conv1 = NormConv(3, width // 2, 3, stride=2)
        self.conv2 = NormConv(width // 2, width // 2, 3)
        self.conv3 = NormConv(width // 2, width, 3)
        self.layer1 = _stage(width, width, depths[0], halves=False)
        self.layer2 = _stage(4 * width, 2 * width, depths[1], halves=True)
        self.layer3 = _stage(8 * width, 4 * width, depths[2], halves=True)
        self.layer4 = _stage(16 * width, 8 * width, depths[3], halves=True)
        self.attnpool = AttentionPool(self.grid_side, self.grid_channels, width // 2, embed_dim)
        stages = [self.layer1, self.layer2, self.layer3, self.layer4]
        for part in (self.conv1, self.conv2, self.conv3, *stages[:frozen_stages]):
            part.requires_grad_(False)
        self.attnpool.requires_grad_(not frozen_pool)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Normalised RGB (N, 3, H, W) -> `layer3`'s map, (N, map_channels, H / 16, W / 16), channels last."""
        x = images.contiguous(memory_format=torch.channels_last)
        for conv in (self.conv1, self.conv2, self.conv3):
            x = conv(x).relu_()
        return (self.layer3(self.layer2(self.layer1(F.avg_pool2d(x, 2)))),)

    def embed(self, images: Tensor) -> Tensor:
        """Normalised RGB (N, 3, input_size, input_size) -> (N, embed_dim), not of unit length."""
        return self.attnpool(self.layer4(self(images)[0]))
