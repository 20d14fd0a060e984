"""The region encoder beside open_clip's modules after torchvision's RoIAlign, on RN50 and a 640x1280 image.

Usage: python benchmarks/region_encoder.py [--regions N] [--repeats N]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor
from torchvision.ops import roi_align

from cddmsl.engine.launch import choose_device
from cddmsl.models.backbone import CLIPResNet
from cddmsl.models.precision import autocast, compute_type
from cddmsl.models.region_encoder import RegionEncoder
from cddmsl.weights.encoders import load_image_tower
from cddmsl.weights.files import Tensors

HEIGHT, WIDTH = 640, 1280


def random_rois(count: int) -> Tensor:
    """Sides spread evenly in log scale over the anchors' range, 32 to 512 pixels."""
    sides = 32 * 16 ** torch.rand(count, 2)
    corners = torch.rand(count, 2) * (torch.tensor([WIDTH, HEIGHT]) - sides)
    return torch.cat([torch.zeros(count, 1), corners, corners + sides], 1)


def seconds(encode: Callable[[], Tensor], backward: bool) -> float:
    start = time.perf_counter()
    with torch.set_grad_enabled(backward):
        loss = encode().square().mean()
    if backward:
        loss.backward()
    if loss.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    device = choose_device()
    stock, ours = ModifiedResNet((3, 4, 6, 3), 1024, 32).eval(), CLIPResNet()
    for norm in stock.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.requires_grad_(False).weight.fill_(1)
    load_image_tower(ours, Tensors(Path("random weights"), stock.state_dict()))
    stock, ours, rois = stock.to(device), ours.to(device), random_rois(args.regions).to(device)
    maps = torch.randn(1, 1024, HEIGHT // 16, WIDTH // 16, device=device).relu().requires_grad_()

    def baseline() -> Tensor:
        return stock.attnpool(stock.layer4(roi_align(maps, rois, 14, 1 / 16, 0, aligned=True)))

    def fast(precision: str) -> Tensor:
        with autocast(precision, device):
            return RegionEncoder(ours, maps.to(compute_type(precision, device), memory_format=torch.channels_last))(
                rois
            ).embedding

    arms = {"baseline, fp32": baseline, "ours, fp32": lambda: fast("fp32")}
    arms[f"ours, auto ({compute_type('auto', device)})"] = lambda: fast("auto")
    with torch.no_grad():
        expected = baseline()
        errors = {name: float((encode() - expected).norm() / expected.norm()) for name, encode in arms.items()}
    for title, backward in (("forward and backward", True), ("forward", False)):
        ours.train(backward)
        # The arms take turns, so that a busy moment hits them alike. The first round warms up.
        rounds = [[seconds(encode, backward) for encode in arms.values()] for _ in range(args.repeats + 1)][1:]
        times = [median(arm) for arm in zip(*rounds, strict=True)]
        print(f"{title}, {args.regions} regions, {device.type}:")
        for name, taken in zip(arms, times, strict=True):
            print(f"  {name:<30}{taken:7.2f} s {times[0] / taken:5.1f}x   relative error {errors[name]:.0e}")


if __name__ == "__main__":
    main()
