"""CLIP's ResNet and ImageNet's, as C4 backbones."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from cddmsl.models.detector import ImageEncoder
from cddmsl.models.detectors.faster_rcnn.layers import AttentionPool, Bottleneck, NormConv


class C4ResNet(ImageEncoder):
    """`forward` stops at `layer3`. `layer4` and `pool` then serve regions and whole images alike.

    Args:
        input_size: The side of the square images that the network was trained on.
        frozen_stages: 0 fixes the stem, 1 the stem and `layer1`, and so on. Norms are always fixed.
        with_cp: Save memory by computing activations again in the backward pass.
    """

    stride = 16
    strided: bool

    def __init__(
        self,
        stem: Sequence[NormConv],
        depths: Sequence[int] = (3, 4, 6, 3),
        input_size: int = 224,
        frozen_stages: int = 1,
        with_cp: bool = False,
    ) -> None:
        super().__init__()
        width = len(stem[-1].weight)
        self.input_size, self.with_cp, self._stem = input_size, with_cp, list(stem)
        self.map_channels, self.grid_channels, self.grid_side = 16 * width, 32 * width, input_size // 32
        for number, conv in enumerate(stem, 1):
            self.add_module(f"conv{number}", conv.requires_grad_(False))
        self.layer1 = self._stage(width, width, depths[0], halves=False)
        self.layer2 = self._stage(4 * width, 2 * width, depths[1], halves=True)
        self.layer3 = self._stage(8 * width, 4 * width, depths[2], halves=True)
        self.layer4 = self._stage(16 * width, 8 * width, depths[3], halves=True)
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4)[:frozen_stages]:
            stage.requires_grad_(False)

    def _stage(self, inputs: int, width: int, blocks: int, halves: bool) -> nn.Sequential:
        first = Bottleneck(inputs, width, halves, self.strided)
        return nn.Sequential(first, *(Bottleneck(4 * width, width) for _ in range(blocks - 1)))

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Normalised RGB (N, 3, H, W) -> `layer3`'s map, (N, map_channels, H / 16, W / 16), channels last."""
        x = images.contiguous(memory_format=torch.channels_last)
        for conv in self._stem:
            x = conv(x).relu_()
        x = self.layer1(F.max_pool2d(x, 3, 2, 1) if self.strided else F.avg_pool2d(x, 2))
        for block in (*self.layer2, *self.layer3):
            x = self.saving_memory(block, x)
        return (x,)

    def saving_memory(self, function: Callable[[Tensor], Any], x: Tensor, always: bool = False) -> Any:
        recomputes = (always or self.with_cp) and torch.is_grad_enabled()
        return checkpoint(function, x, use_reentrant=False) if recomputes else function(x)

    def pool(self, grid: Tensor) -> Tensor:
        """`layer4`'s output (N, grid_channels, grid_side, grid_side) -> (N, embed_dim) fp32, not of unit length."""
        raise NotImplementedError

    def embed(self, images: Tensor) -> Tensor:
        return self.pool(self.layer4(self(images)[0]))


@MODELS.register_module()
class CLIPResNet(C4ResNet):
    """CLIP's image encoder; the defaults are RN50. `frozen_pool` fixes the attention pool."""

    strided = False

    def __init__(self, width: int = 64, embed_dim: int = 1024, frozen_pool: bool = False, **settings: Any) -> None:
        half = width // 2
        super().__init__(
            [NormConv(3, half, 3, stride=2), NormConv(half, half, 3), NormConv(half, width, 3)], **settings
        )
        self.embed_dim = embed_dim
        self.attnpool = AttentionPool(self.grid_side, self.grid_channels, half, embed_dim)
        self.attnpool.requires_grad_(not frozen_pool)

    def pool(self, grid: Tensor) -> Tensor:
        return self.attnpool(grid)


@MODELS.register_module()
class ImageNetResNet(C4ResNet):
    """torchvision's ResNet, for the paper's F-RCNN baseline; the defaults are ResNet-50."""

    strided = True

    def __init__(self, width: int = 64, **settings: Any) -> None:
        super().__init__([NormConv(3, width, 7, stride=2)], **settings)
        self.embed_dim = self.grid_channels

    def pool(self, grid: Tensor) -> Tensor:
        return grid.mean((2, 3), dtype=torch.float32)
