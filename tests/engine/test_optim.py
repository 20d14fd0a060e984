from functools import partial

import pytest
import torch
from mmengine.optim import OptimWrapper

import tiny
from cddmsl.engine.optim import GuardedOptimWrapper, LinearDecayLR


def optimiser(kind=torch.optim.SGD, **settings):
    weights = [torch.zeros(2, requires_grad=True) for _ in range(2)]
    return weights, GuardedOptimWrapper(kind(weights, lr=1), **settings)


@pytest.mark.parametrize("scaled", [False, True])
def test_each_tensor_is_clipped_alone(scaled):
    (large, small), wrapper = optimiser(clip_each=5)
    if scaled:
        wrapper.scale_losses(torch.device("cpu"))
    wrapper.update_params(large @ torch.tensor([30.0, 40]) + small @ torch.tensor([1.0, 2]))
    torch.testing.assert_close(torch.cat([large, small]), -torch.tensor([3.0, 4, 1, 2]))


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam, partial(torch.optim.Adam, fused=True)])
def test_a_gradient_that_is_not_finite_moves_nothing(kind):
    (one, other), wrapper = optimiser(kind)
    wrapper.update_params(one.sqrt().sum() + other.sum())
    assert (wrapper.skipped, one.tolist(), other.tolist()) == (1, [0, 0], [0, 0])
    wrapper.update_params(other.sum())
    assert (wrapper.skipped, other.tolist()) == (0, pytest.approx([-1, -1], abs=1e-4))


def test_fused_sgd_equals_plain_sgd_when_a_parameter_starts_late():
    start = torch.randn(2, 5, 7, 3, 3)
    ours, plain = ([own.clone(memory_format=torch.channels_last).requires_grad_() for own in start] for _ in range(2))
    fused, stock = (torch.optim.SGD(own, lr=0.1, momentum=0.9, weight_decay=0.01) for own in (ours, plain))
    for weights, wrapper in ((ours, GuardedOptimWrapper(fused)), (plain, OptimWrapper(stock))):
        for used in (1, 1, 2, 2):
            wrapper.update_params(sum(weight.square().sum() for weight in weights[:used]))
    torch.testing.assert_close(ours, plain)


def test_a_run_that_has_diverged_stops_and_names_the_images(data, tmp_path, capsys):
    options = {"model.roi_head.background_weight": "1e999", "train_cfg.max_iters": 30}
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options=options) == 1
    assert "_leftImg8bit.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, [1, 0.8, 0.6, 0.4, 0.2]), ({"warmup_iters": 2, "hold": 0.6}, [0.5, 1, 1, 1, 0.5])],
)
def test_the_rate_warms_up_and_falls_linearly(settings, expected):
    (weight, _), wrapper = optimiser()
    schedule, rates = LinearDecayLR(wrapper, end=5, **settings), []
    for _ in range(5):
        rates.append(wrapper.get_lr()["lr"][0])
        wrapper.update_params(weight.sum())
        schedule.step()
    assert rates == pytest.approx(expected)
