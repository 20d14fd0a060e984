"""CycleGAN's training objective (Zhu et al., 2017), between the labelled domain and an unlabelled one."""

from collections.abc import Mapping, Sequence

import torch
from mmdet.registry import MODELS
from mmengine import dist
from mmengine.model import BaseModel, normal_init
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from cddmsl.common.errors import InputError
from cddmsl.common.precision import autocast, compute_type
from cddmsl.stylize.networks import STRIDE, Generator, PatchDiscriminator


class HistoryPool(nn.Module):
    """Earlier generated pictures, which keep a discriminator from forgetting the generator's old tricks.

    Every process puts the whole batch through its copy. The copies stay equal, so one checkpoint resumes them all.
    """

    pictures: Tensor
    filled: Tensor

    def __init__(self, size: int, side: int) -> None:
        super().__init__()
        self.register_buffer("pictures", torch.zeros(size, 3, side, side))
        self.register_buffer("filled", torch.tensor(0))

    @torch.no_grad()
    def forward(self, fresh: Tensor, draws: Tensor) -> Tensor:
        """`fresh` (N, 3, side, side). Once the pool is full, those with `draws` (N,) below 0.5 are swapped for old."""
        shown, draws = (torch.cat(dist.all_gather(part.contiguous())) for part in (fresh, draws))
        size, filled = len(self.pictures), int(self.filled)
        finite = shown.flatten(1).isfinite().all(1).tolist()
        for picture, draw, usable in zip(shown, draws.tolist(), finite, strict=True):
            if not usable:  # The step will be skipped, and must not spoil later ones.
                continue
            if filled < size:
                self.pictures[filled] = picture
                filled += 1
            elif (slot := int(2 * size * draw)) < size:
                old = self.pictures[slot].clone()
                self.pictures[slot] = picture
                picture.copy_(old)
        self.filled.fill_(filled)
        return shown.chunk(dist.get_world_size())[dist.get_rank()]


class Domain(nn.Module):
    """One domain's half: the generator into its look, the discriminator of that look, and the latter's history."""

    def __init__(self, generator: Mapping, discriminator: Mapping, pool: HistoryPool) -> None:
        super().__init__()
        self.generator, self.discriminator = Generator(**generator), PatchDiscriminator(**discriminator)
        self.pool = pool

    def generator_loss(self, fake: Tensor) -> Tensor:
        fixed = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        return (functional_call(self.discriminator, fixed, fake) - 1).square().mean()

    def discriminator_loss(self, real: Tensor, fake: Tensor, draws: Tensor) -> Tensor:
        on_real, on_fake = self.discriminator(torch.cat([real, self.pool(fake, draws)])).chunk(2)
        return ((on_real - 1).square().mean() + on_fake.square().mean()) / 2


@MODELS.register_module()
class CycleGAN(BaseModel):
    """Least-squares CycleGAN. The defaults are the original's.

    The original steps the generators and then the discriminators, on pictures from before either step. One step on
    the sum is the same, because each loss reaches only its own networks.

    Args:
        crop_size: The side of the training pictures. The runner copies it from the data set.
    """

    def __init__(
        self,
        crop_size: int = 256,
        generator: Mapping | None = None,
        discriminator: Mapping | None = None,
        cycle_weight: float = 10.0,
        identity_weight: float = 5.0,
        pool_size: int = 50,
        precision: str = "auto",
    ) -> None:
        super().__init__()
        self.labelled, self.unlabelled = (
            Domain(generator or {}, discriminator or {}, HistoryPool(pool_size, crop_size)) for _ in range(2)
        )
        smallest = self.labelled.discriminator.smallest_side
        if crop_size % STRIDE or crop_size < smallest:
            raise InputError(
                f"train_dataloader.dataset.crop_size is {crop_size}. Choose a multiple of {STRIDE}, {smallest} or more."
            )
        if (generator or {}).get("batch_norm"):
            raise InputError("Remove model.generator.batch_norm: such generators can be applied, but not trained.")
        self.cycle_weight, self.identity_weight, self.precision = cycle_weight, identity_weight, precision
        self.to(memory_format=torch.channels_last)

    @property
    def compute_type(self) -> torch.dtype:
        return compute_type(self.precision, self.labelled.pool.filled.device)

    def init_weights(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                normal_init(layer, std=0.02)

    def forward(
        self, labelled: Sequence[Tensor], unlabelled: Sequence[Tensor], pool_draws: Sequence[Tensor], mode: str = "loss"
    ) -> dict[str, Tensor]:
        """Weighted losses, each summed over both directions, for N items of `UnpairedDataset`."""
        a, b, draws = (torch.stack(list(part)) for part in (labelled, unlabelled, pool_draws))
        domain_a, domain_b = self.labelled, self.unlabelled
        with autocast(self.precision, a.device):
            # Instance norm keeps the pictures of a batch apart, so six passes fit into three.
            fake_b, same_b = domain_b.generator(torch.cat([a, b])).chunk(2)
            fake_a, same_a, cycled_a = domain_a.generator(torch.cat([b, a, fake_b])).chunk(3)
            cycled_b = domain_b.generator(fake_a)
            return {
                "loss_generator": domain_a.generator_loss(fake_a) + domain_b.generator_loss(fake_b),
                "loss_cycle": self.cycle_weight * (F.l1_loss(cycled_a, a) + F.l1_loss(cycled_b, b)),
                "loss_identity": self.identity_weight * (F.l1_loss(same_a, a) + F.l1_loss(same_b, b)),
                "loss_discriminator": domain_a.discriminator_loss(a, fake_a, draws[:, 0])
                + domain_b.discriminator_loss(b, fake_b, draws[:, 1]),
            }
