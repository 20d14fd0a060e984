"""The rewritten backbone and region encoder against open_clip's modules after torchvision's RoIAlign."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torchvision.ops import roi_align

import tiny
from cddmsl.common.tensors import Tensors
from cddmsl.models.detectors.faster_rcnn import region_encoder
from cddmsl.models.detectors.faster_rcnn.backbone import CLIPResNet, ImageNetResNet
from cddmsl.models.detectors.faster_rcnn.encoder_weights import load_image_tower
from cddmsl.models.detectors.faster_rcnn.layers import NormConv
from cddmsl.models.detectors.faster_rcnn.region_encoder import RegionEncoder
from cddmsl.models.ops import spectral
from cddmsl.models.ops.roi_align import RegionPool
from cddmsl.models.ops.spectral import spectral_conv

SIZE = dict(depths=(1, 1, 2, 2), width=8, embed_dim=24, input_size=224)
BOXES = {
    "ordinary": [[0, 13.2, 20.7, 150.1, 111.9], [1, 0, 0, 320, 224]],
    "tiny": [[0, 50.2, 60.1, 50.9, 60.4], [1, 0, 0, 1, 1]],
    "huge": [[0, -3000, -2000, 5000, 4000], [1, 0, 0, 4000, 100]],
    "empty": [[0, 40, 40, 40, 40], [1, 10, 30, 90, 30], [1, 90, 80, 10, 30]],
    "partly outside": [[1, -60, -35, 100, 90], [0, 250, 170, 400, 300]],
    "wholly outside": [[0, 500, 500, 600, 600], [1, -200, -200, -100, -100]],
}


def pair(**settings):
    stock, ours = tiny.clip_resnet(**SIZE), CLIPResNet(**SIZE, **settings)
    load_image_tower(ours, Tensors(Path("open_clip"), stock.state_dict()))
    return stock, ours


def assert_same_gradients(ours, stock, tolerance=1e-4):
    theirs = dict(stock.named_parameters())
    learning = {name: p.grad for name, p in ours.named_parameters() if p.grad is not None}
    assert {"layer4.0.conv1.weight", "layer4.0.shortcut.weight", "attnpool.k_proj.weight"} <= set(learning)
    for name, gradient in learning.items():
        assert tiny.relative_error(gradient, theirs[name.replace("shortcut", "downsample.0")].grad) < tolerance, name


# On the small map the 1x1 convolutions come first, on the large one RoIAlign does, and the middle one mixes both.
@pytest.mark.parametrize(
    ("map_size", "as_gpu"), [((4, 6), False), ((14, 20), False), ((50, 40), False), ((14, 20), True)]
)
@pytest.mark.parametrize("kind", BOXES)
def test_outputs_and_gradients(kind, map_size, as_gpu, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", not as_gpu)
    monkeypatch.setattr(spectral, "FEWEST_SQUARES", 3)
    monkeypatch.setattr(region_encoder, "CPU_CHUNK", 3)
    monkeypatch.setattr(region_encoder, "CPU_KEPT_CHUNKS", 1)
    stock, ours = pair()
    rois = torch.tensor(BOXES[kind] + BOXES["ordinary"])
    maps = [torch.randn(2, 128, *map_size, generator=torch.manual_seed(0)).relu().requires_grad_() for _ in range(2)]

    expected = stock.attnpool(stock.layer4(roi_align(maps[0], rois, 14, 1 / 16, 0, aligned=True)))
    found = RegionEncoder(ours, maps[1])(rois).embedding
    direction = torch.randn_like(expected)
    expected.backward(direction)
    found.backward(direction)

    assert max(map(tiny.relative_error, found, expected)) < 1e-5
    assert tiny.relative_error(maps[1].grad, maps[0].grad) < 1e-4
    assert_same_gradients(ours, stock)


@given(st.integers(1, 14), st.integers(1, 3), st.integers(1, 3), st.integers(1, 3))
def test_the_spectral_convolution_equals_the_direct_one(side, count, inputs, outputs):
    shapes = (count, inputs, side, side), (outputs, inputs, 3, 3), (outputs,)
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    results = spectral_conv(*operands), F.conv2d(*operands, padding=1)
    direction = torch.randn_like(results[0])
    torch.testing.assert_close(*((own, *torch.autograd.grad(own, operands, direction)) for own in results))


@pytest.mark.parametrize("side", [7, 14])
def test_the_spectral_convolution_is_accurate_in_bf16(side):
    torch.manual_seed(0)
    operands = torch.randn(4, 64, side, side).relu(), torch.randn(64, 64, 3, 3), torch.zeros(64)
    found = spectral_conv(*(operand.bfloat16() for operand in operands))
    assert tiny.relative_error(found, F.conv2d(*operands, padding=1)) < 0.01


@pytest.mark.parametrize("map_side", [3, 40])
def test_the_imagenet_encoder_equals_torchvisions(map_side):
    stock, ours = tiny.imagenet_resnet(), ImageNetResNet(width=8, depths=tiny.BACKBONE["depths"])
    load_image_tower(ours, Tensors(Path("torchvision"), stock.state_dict()))
    stock.fc = torch.nn.Identity()
    images, maps = torch.randn(1, 3, 70, 101), torch.randn(2, 128, map_side, map_side).relu()
    rois = torch.tensor([box for boxes in BOXES.values() for box in boxes])
    expected = stock.layer4(roi_align(maps, rois, 14, 1 / 16, 0, aligned=True)).mean((2, 3))
    assert tiny.relative_error(RegionEncoder(ours, maps)(rois).embedding, expected) < 1e-5
    assert tiny.relative_error(ours.embed(images), stock(images)) < 1e-5


def test_no_regions_give_no_rows():
    _, ours = pair()
    regions = RegionEncoder(ours, torch.randn(1, 128, 5, 5))(torch.zeros(0, 5))
    assert (torch.cat(regions.grids).shape, regions.embedding.shape) == ((0, 256, 7, 7), (0, 24))


def test_whole_images_and_what_is_frozen():
    stock, ours = pair()
    images = torch.randn(2, 3, 224, 224)
    expected, found = stock(images), ours.embed(images)
    expected.square().sum().backward()
    found.square().sum().backward()

    assert tiny.relative_error(found, expected) < 1e-5
    assert_same_gradients(ours, stock, 2e-3)  # Among a million ReLUs, rounding flips one or two.
    moved = {name.split(".")[0] for name, parameter in ours.named_parameters() if parameter.grad is not None}
    assert moved == {"layer2", "layer3", "layer4", "attnpool"}


@pytest.mark.parametrize("fused", [False, True])
def test_folded_weights_follow_the_optimiser(fused):
    _, ours = pair()
    images = torch.randn(1, 3, 224, 224)
    optimiser = torch.optim.AdamW(ours.parameters(), 0.01, fused=fused)
    with torch.no_grad():
        before = ours.embed(images)
    ours.embed(images).sum().backward()
    with torch.no_grad():
        ours.embed(images)  # A teacher's pass, between the backward pass and the step.
        optimiser.step()
        after = ours.embed(images)
        fresh = CLIPResNet(**SIZE)
        fresh.load_state_dict(ours.state_dict())
        assert torch.equal(after, fresh.embed(images))
    assert not torch.allclose(before, after)


# Eighths keep every sample clear of the places where RoIAlign jumps, so that rounding cannot decide a case.
edges = st.integers(-800, 3200).map(lambda eighths: eighths / 8 + 0.01)


@given(st.lists(st.tuples(st.integers(0, 1), edges, edges, edges, edges), min_size=1, max_size=5), st.integers(1, 12))
def test_pooling_equals_torchvision(boxes, height):
    rois, maps = torch.tensor(boxes), torch.randn(2, 3, height, 9, generator=torch.manual_seed(0))
    rois[:, 1:] = rois[:, 1:].unflatten(1, (2, 2)).sort(1).values.flatten(1)
    rois[:, 3:] += 0.003
    expected = roi_align(maps, rois, 4, 1 / 16, 0, aligned=True)
    torch.testing.assert_close(RegionPool(rois, (height, 9), 16, 4)(maps), expected, atol=1e-4, rtol=0)
    averaged = RegionPool(rois, (height, 9), 16, 4, halved="mean")(maps)
    torch.testing.assert_close(averaged, F.avg_pool2d(expected, 2), atol=1e-4, rtol=0)


def test_bf16_keeps_box_coordinates_exact():
    _, ours = pair()
    maps = torch.randn(1, 128, 8, 90).relu()
    rois = torch.tensor([[0, 1301.0, 20, 1333, 50], [0, 1304, 20, 1336, 50]])  # bf16 rounds the first to the second.
    (exact,) = RegionEncoder(ours, maps)(rois).grids
    with torch.autocast("cpu", torch.bfloat16):
        found = RegionEncoder(ours, maps.bfloat16())(rois)
    assert found.embedding.dtype == torch.float32
    assert tiny.relative_error(found.grids[0][0], exact[0]) < tiny.relative_error(exact[1], exact[0]) / 3


@pytest.mark.parametrize(
    "write", [lambda w: w.mul_(-1), lambda w: w.copy_(w.flip(3)), lambda w: w[3, 2, 1, 0].add_(0.1)]
)
@torch.no_grad()
def test_a_cached_kernel_follows_a_write_that_autograd_cannot_see(write):
    conv, x = NormConv(8, 6, 3).eval(), torch.randn(1, 8, 5, 5, generator=torch.manual_seed(0))
    conv.weight.normal_()
    conv(x)
    write(conv.weight.data)
    torch.testing.assert_close(conv(x), torch.conv2d(x, conv.weight, padding=1))
    conv.scale.data.mul_(2)
    torch.testing.assert_close(conv(x), torch.conv2d(x, 2 * conv.weight, padding=1))
