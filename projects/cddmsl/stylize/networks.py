"""CycleGAN's two networks (Zhu et al., 2017). Pictures are (N, 3, H, W), RGB in [-1, 1]."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

STRIDE = 4  # A generator halves the picture twice.


def to_tensor(image: np.ndarray) -> Tensor:
    """(H, W, 3) uint8 BGR as (3, H, W) RGB in [-1, 1]."""
    return torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1) / 127.5 - 1


def to_image(picture: Tensor) -> np.ndarray:
    """The inverse of `to_tensor`."""
    return ((picture.float() + 1) * 127.5).round().byte().flip(0).permute(1, 2, 0).contiguous().cpu().numpy()


class InstanceNorm(nn.InstanceNorm2d):
    """Stays channels-last in training on a CPU, where torch's own converts the layout there and back."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu):  # The kernel below sums in fp32, too coarsely for whole pictures.
            return super().forward(x)
        return torch.cat([F.batch_norm(picture, None, None, training=True) for picture in x.split(1)])


class Reflect(nn.ReflectionPad2d):
    """Keeps the type, which autocast would widen."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x)


class ResidualBlock(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.conv_block = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv_block(x)


class Generator(nn.Module):
    """Keeps the size of a picture whose sides are multiples of `STRIDE`. The tensors have the original's names.

    Args:
        dropout: As `batch_norm`, a variant found in published files.
    """

    def __init__(self, width: int = 64, blocks: int = 9, dropout: bool = False, batch_norm: bool = False) -> None:
        super().__init__()
        norm, bias, deep = nn.BatchNorm2d if batch_norm else InstanceNorm, not batch_norm, 4 * width

        def reflected(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
            return [Reflect(kernel // 2), nn.Conv2d(inputs, outputs, kernel, bias=bias), norm(outputs)]

        layers = [*reflected(3, width, 7), nn.ReLU()]
        for inputs in (width, 2 * width):
            layers += [nn.Conv2d(inputs, 2 * inputs, 3, 2, 1, bias=bias), norm(2 * inputs), nn.ReLU()]
        for _ in range(blocks):
            between = [nn.ReLU(), nn.Dropout(0.5)] if dropout else [nn.ReLU()]
            layers.append(ResidualBlock([*reflected(deep, deep, 3), *between, *reflected(deep, deep, 3)]))
        for outputs in (2 * width, width):
            layers += [nn.ConvTranspose2d(2 * outputs, outputs, 3, 2, 1, 1, bias=bias), norm(outputs), nn.ReLU()]
        self.model = nn.Sequential(*layers, Reflect(3), nn.Conv2d(width, 3, 7), nn.Tanh())

    def forward(self, pictures: Tensor) -> Tensor:
        return self.model(pictures.contiguous(memory_format=torch.channels_last)).float()


class PatchDiscriminator(nn.Module):
    """Scores overlapping patches, 70 pixels wide with three halvings: (N, 1, h, w), 1 for real and 0 for generated."""

    def __init__(self, width: int = 64, halvings: int = 3) -> None:
        super().__init__()
        widths = [width * min(2**level, 8) for level in range(halvings + 1)]
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for level in range(1, halvings + 1):
            convolution = nn.Conv2d(widths[level - 1], widths[level], 4, 2 if level < halvings else 1, 1)
            layers += [convolution, InstanceNorm(widths[level]), nn.LeakyReLU(0.2)]
        self.model = nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 4, 1, 1))
        self.smallest_side = 3 * 2**halvings

    def forward(self, pictures: Tensor) -> Tensor:
        return self.model(pictures.contiguous(memory_format=torch.channels_last)).float()
