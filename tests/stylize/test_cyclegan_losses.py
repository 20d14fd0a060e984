import pytest
import torch

import tiny
from cddmsl.common.errors import InputError
from cddmsl.stylize.cyclegan import CycleGAN, HistoryPool
from stylize import plain_cyclegan as plain


@pytest.fixture
def model():
    torch.manual_seed(0)
    return CycleGAN(32, dict(width=4, blocks=2), dict(width=4), precision="fp32")


@pytest.fixture
def batch():
    return *(torch.rand(2, 2, 3, 32, 32, generator=torch.Generator().manual_seed(1)) * 2 - 1), torch.zeros(2, 2)


def test_losses_and_gradients_are_those_of_the_originals_two_passes(model, batch):
    a, b, _ = batch
    to_a, to_b, judge_a, judge_b = copies = plain.generator(), plain.generator(), *map(plain.discriminator, (4, 4))
    ours = [
        getattr(side, part).model
        for part in ("generator", "discriminator")
        for side in (model.labelled, model.unlabelled)
    ]
    for copy, network in zip(copies, ours, strict=True):
        copy.load_state_dict(network.state_dict())
    fake_a, fake_b = to_a(b), to_b(a)
    expected = {
        "loss_generator": ((judge_a(fake_a) - 1) ** 2).mean() + ((judge_b(fake_b) - 1) ** 2).mean(),
        "loss_cycle": 10 * (to_a(fake_b) - a).abs().mean() + 10 * (to_b(fake_a) - b).abs().mean(),
        "loss_identity": 5 * (to_a(a) - a).abs().mean() + 5 * (to_b(b) - b).abs().mean(),
    }
    sum(expected.values()).backward()
    judge_a.zero_grad()
    judge_b.zero_grad()
    expected["loss_discriminator"] = sum(
        0.5 * ((judge(real) - 1) ** 2).mean() + 0.5 * (judge(fake.detach()) ** 2).mean()
        for judge, real, fake in ((judge_a, a, fake_a), (judge_b, b, fake_b))
    )
    expected["loss_discriminator"].backward()

    losses = model(*batch)
    sum(losses.values()).backward()
    assert {k: v.item() for k, v in losses.items()} == pytest.approx({k: v.item() for k, v in expected.items()}, 1e-4)
    for pair in zip(ours, copies, strict=True):
        assert tiny.relative_error(*(torch.cat([p.grad.flatten() for p in net.parameters()]) for net in pair)) < 5e-3


@pytest.mark.parametrize("loss", ["loss_generator", "loss_cycle", "loss_identity", "loss_discriminator"])
def test_each_loss_moves_only_its_own_networks(loss, model, batch):
    model(*batch)[loss].backward()
    part = ".discriminator." if loss == "loss_discriminator" else ".generator."
    assert all((p.grad is not None) == (part in name) for name, p in model.named_parameters())


def test_the_pool_fills_then_swaps_and_keeps_nothing_that_is_not_finite():
    pool = HistoryPool(2, 1)

    def show(values, draws):
        return pool(torch.tensor(values).view(-1, 1, 1, 1).repeat(1, 3, 1, 1), torch.tensor(draws))[:, 0, 0, 0].tolist()

    assert show([1.0, torch.inf, 2.0], [0.0, 0.0, 0.0]) == [1, torch.inf, 2]
    assert show([3.0, 4.0, 5.0, 6.0], [0.5, 0.3, 0.1, 0.4]) == [3, 2, 1, 4]
    assert pool.pictures[:, 0, 0, 0].tolist() == [5, 6]


def test_the_default_networks_have_the_originals_sizes():
    with torch.device("meta"):
        side = CycleGAN().labelled
    sizes = [sum(p.numel() for p in network.parameters()) for network in (side.generator, side.discriminator)]
    assert sizes == [11_378_179, 2_764_737]


@pytest.mark.parametrize("side", [20, 30])
def test_a_crop_that_the_networks_cannot_take_is_refused(side):
    with pytest.raises(InputError, match=f"crop_size is {side}. Choose a multiple of 4, 24 or more"):
        CycleGAN(side, dict(width=4, blocks=1), dict(width=4))
