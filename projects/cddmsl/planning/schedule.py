"""Choose the number of steps for the data and the hardware, and estimate how long they take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cddmsl.datasets.taught import TAUGHT_SHARE
from cddmsl.planning import recipes
from cddmsl.planning.hardware import Hardware

_ROUND = 50  # Steps


@dataclass(frozen=True)
class Schedule:
    batch: int  # The total over all GPUs.
    burn_in: int
    joint: int
    uncut_steps: int  # What the data would get if time were free.
    training_seconds: float
    scoring_seconds: float  # For each test image, without tiles.


def make_schedule(
    recipe: recipes.Recipe,
    setup: recipes.Setup,
    hardware: Hardware,
    images: int,
    unlabelled: Sequence[int],
    iters: tuple[int, int] | None = None,
) -> Schedule:
    """`images` is the number of labelled images, and `unlabelled` has the number in each unlabelled set."""
    wanted = recipe.steps * (images / recipes.REFERENCE_IMAGES) ** recipes.STEPS_EXPONENT
    slowness, devices = recipes.REFERENCE_GFLOPS / hardware.gflops, max(hardware.gpus, 1)
    if hardware.gpus:
        wanted *= recipes.GPU_STEPS_FACTOR
        slowness /= recipes.GPU_EFFICIENCY
        min_batch = recipes.GPU_BATCH if images < recipes.LARGE_DATA else recipes.GPU_LARGE_BATCH
        per_device = math.ceil(min_batch / devices)
        budget, min_step, min_test_image = math.inf, recipes.GPU_MIN_STEP, recipes.GPU_MIN_TEST_IMAGE
    else:
        slowness **= recipes.CPU_RATE_EXPONENT
        per_device = recipes.REFERENCE_BATCH
        budget, min_step, min_test_image = 60 * recipe.cpu_minutes, 0, 0
    batch, step_slowness = per_device * devices, slowness * per_device / recipes.REFERENCE_BATCH

    def seconds(burn_in: int, joint: int) -> float:
        taught = sum(min(size, joint * batch * TAUGHT_SHARE) for size in unlabelled)
        teaching = (recipe.preparation + taught * recipes.TEACHING_IMAGE / devices) * slowness
        burning_in = burn_in * max(setup.burn_in_step * step_slowness, min_step)
        return burning_in + teaching + joint * max(setup.joint_step * step_slowness, min_step)

    uncut_steps = min(max(round(wanted / _ROUND) * _ROUND, recipes.MIN_STEPS), recipes.MAX_STEPS)
    for steps in range(uncut_steps, recipes.MIN_STEPS - 1, -_ROUND):
        burn_in = round(steps * recipe.burn_in_share)
        if seconds(burn_in, steps - burn_in) <= budget:
            break
    burn_in, joint = iters or (burn_in, steps - burn_in)
    scoring = 2 * max(setup.test_image * slowness, min_test_image) / devices  # Before and after training.
    return Schedule(batch, burn_in, joint, uncut_steps, seconds(burn_in, joint), scoring)
