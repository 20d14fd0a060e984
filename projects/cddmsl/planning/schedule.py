"""Size a recipe for the data and the hardware."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cddmsl.datasets.taught import TAUGHT_SHARE
from cddmsl.planning import limits, recipes
from cddmsl.planning.hardware import Hardware
from cddmsl.planning.limits import Crowding
from cddmsl.planning.recipes import Recipe, Setup

_ROUND = 50  # Steps


@dataclass(frozen=True)
class Schedule:
    """`batch` is the total over all GPUs. `uncut_steps` is what the data would get if time were free."""

    setup: Setup
    batch: int
    burn_in: int
    joint: int
    uncut_steps: int
    training_seconds: float
    scoring_seconds: tuple[float, float]  # With no tiles, and with many.


def make_schedule(
    recipe: Recipe,
    hardware: Hardware,
    images: int,
    unlabelled: Sequence[int],
    test_images: int,
    small_objects: bool,
    crowding: Crowding,
    iters: tuple[int, int] | None = None,
) -> Schedule:
    """`unlabelled` has the number of images in each unlabelled set."""
    wanted = recipe.steps * (images / recipes.REFERENCE_IMAGES) ** recipes.STEPS_EXPONENT
    slowness = recipes.REFERENCE_GFLOPS / hardware.gflops
    fit = limits.fit_owlvit if recipe is recipes.RECIPES["owlvit"] else limits.fit_resnet
    if hardware.gpus:
        setup = fit(recipe.gpu_small_objects if small_objects else recipe.gpu, crowding)
        each = math.ceil(
            (recipes.GPU_BATCH if images < recipes.LARGE_DATA else recipes.GPU_LARGE_BATCH) / hardware.gpus
        )
        batch, wanted = each * hardware.gpus, wanted * recipes.GPU_STEPS_FACTOR
        slowness /= recipes.GPU_EFFICIENCY
        burn_in_step, joint_step = (
            max(seconds * slowness * each / recipes.REFERENCE_BATCH, recipes.GPU_MIN_STEP)
            for seconds in (setup.burn_in_step, setup.joint_step)
        )
        test_image = max(setup.test_image * slowness, recipes.GPU_MIN_TEST_IMAGE) / hardware.gpus
        budget, teaching = math.inf, recipes.TEACHING_IMAGE * slowness / hardware.gpus
    else:
        setup = recipe.small_objects if small_objects else recipe.plain
        setup = fit(recipe.slow_cpu if hardware.gflops < recipes.SLOW_CPU_GFLOPS else setup, crowding)
        batch, slowness = recipes.REFERENCE_BATCH, slowness**recipes.CPU_RATE_EXPONENT
        burn_in_step, joint_step, test_image = (
            seconds * slowness for seconds in (setup.burn_in_step, setup.joint_step, setup.test_image)
        )
        budget, teaching = 60 * recipe.cpu_minutes, recipes.TEACHING_IMAGE * slowness

    def seconds(burn_in: int, joint: int) -> float:
        taught = sum(min(size, joint * batch * TAUGHT_SHARE) for size in unlabelled)
        return recipe.preparation * slowness + burn_in * burn_in_step + taught * teaching + joint * joint_step

    lengths = range(_rounded(wanted), recipes.MIN_STEPS - 1, -_ROUND)
    stages = [(burn_in := round(steps * recipe.burn_in_share), steps - burn_in) for steps in lengths]
    burn_in, joint = iters or next((own for own in stages if seconds(*own) <= budget), stages[-1])
    training = seconds(burn_in, joint)
    scoring = 2 * test_images * test_image  # Before and after training.
    tiled = scoring * (1 + setup.tiles / setup.test_image)
    return Schedule(setup, batch, burn_in, joint, _rounded(wanted), training, (scoring, tiled))


def _rounded(steps: float) -> int:
    return min(max(round(steps / _ROUND) * _ROUND, recipes.MIN_STEPS), recipes.MAX_STEPS)
