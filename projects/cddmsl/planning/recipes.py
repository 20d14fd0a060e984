"""Every figure behind the choices of `cddmsl init`.

Seconds are for two images a step on two CPU cores for which `hardware.measure` gives `REFERENCE_GFLOPS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

REFERENCE_GFLOPS = 890
CPU_RATE_EXPONENT = 0.8  # A step is not all matrix products: at a fifth of the rate it takes 3.6 times as long.
REFERENCE_BATCH = 2
REFERENCE_IMAGES = 950
STEPS_EXPONENT = 0.47  # 50 images get a quarter of the steps of 950.
MIN_STEPS, MAX_STEPS = 100, 30_000

TEACHING_IMAGE = 0.9  # Seconds for OWL-ViT with its mirror image and tiles, between paintings and road scenes.

SMALL_OBJECT = 1 / 24  # The median box's side, as a share of its image's: one of OWL-ViT's patches.
SLOW_CPU_GFLOPS = 300

HELD_OUT_SHARE = 0.1
CPU_VALIDATION_IMAGES, GPU_VALIDATION_IMAGES = 150, 1000
LONG_SCORING_MINUTES = 20  # Test sets are never cut, but past this the user is told how.

# No run on a GPU has been measured, so these are judgement.
GPU_STEPS_FACTOR = 1.5
GPU_BATCH, GPU_LARGE_BATCH, LARGE_DATA = 4, 8, 2000
GPU_EFFICIENCY = 0.15  # The share of its matrix rate that a GPU reaches on so few images.
GPU_MIN_STEP, GPU_MIN_TEST_IMAGE = 0.15, 0.03  # Seconds of loading and launching.


@dataclass(frozen=True)
class Setup:
    """An image size in pixels, its cost in seconds, and the settings that differ from the recipe's, by dotted key."""

    side: int
    burn_in_step: float
    joint_step: float
    test_image: float
    tiles: float  # The most that tiles add to a test image.
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    about: str
    base: str
    steps: int  # For `REFERENCE_IMAGES` labelled images on a CPU.
    burn_in_share: float
    cpu_minutes: float  # The most that preparation and steps may take on any CPU.
    setups: Mapping[str, Setup]  # By situation. "cpu" also serves every situation that has no entry.
    teacher: str | None = None  # The config of another detector that teaches this one.
    preparation: float = 0  # Seconds before step one, for training that teacher.


def _resnet_size(side: int) -> dict[str, Any]:
    scales = [(side * tenths * 4 // 25, side * tenths // 10) for tenths in (8, 9, 10, 11)]
    return {
        "train_dataloader.dataset.pipeline[0].scales": scales,
        "test_dataloader.dataset.pipeline[1].scale": scales[2],
    }


_MORE_REGIONS = {
    "model.train_cfg.rpn_proposal.max_per_img": 512,
    "model.train_cfg.rcnn.sampler.num": 128,
    "model.test_cfg.rpn.max_per_img": 300,
}
_RESNET = Setup(320, 0.32, 0.4, 0.22, 0.41)
_OWLVIT = Setup(768, 1.15, 1.15, 0.52, 1.05, {"input_size": None})

RECIPES = {
    "owlvit": Recipe(
        about="The detector is OWL-ViT. In our tests, it was far more accurate than the other choice, ResNet.",
        base="own_owlvit.py",
        steps=800,
        burn_in_share=0.5,
        cpu_minutes=27,
        setups={"cpu": _OWLVIT, "slow_cpu": replace(_OWLVIT, tiles=0.26, settings={"model.tiles.most": 2})},
    ),
    "resnet": Recipe(
        about="The detector is the paper's Faster R-CNN, on a frozen CLIP ResNet-50. OWL-ViT is its teacher.",
        base="own_resnet.py",
        steps=3000,
        burn_in_share=4 / 15,
        cpu_minutes=38,
        setups={
            "cpu": _RESNET,
            "slow_cpu": replace(_RESNET, tiles=0.22, settings={"model.tiles.most": 1}),
            # The larger setups were not timed: their seconds grow with pixels and regions.
            "cpu_small_objects": Setup(480, 0.55, 0.7, 0.3, 0.56, _resnet_size(480)),
            "gpu": Setup(640, 1.3, 1.6, 1.0, 1.9, _resnet_size(640) | _MORE_REGIONS),
            "gpu_small_objects": Setup(800, 1.7, 2.1, 1.1, 2.0, _resnet_size(800) | _MORE_REGIONS),
        },
        teacher="owlvit_teacher.py",
        preparation=460,
    ),
}
AUTO = "owlvit"
