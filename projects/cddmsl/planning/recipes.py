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
    """An image size and its cost.

    Attributes:
        settings: Config assignments, by their left side.
        tiles: The most seconds that tiles add to a test image. The detector cuts them where it sees small objects.
    """

    about: str
    burn_in_step: float
    joint_step: float
    test_image: float
    settings: Mapping[str, Any] = field(default_factory=dict)
    tiles: float = 0


@dataclass(frozen=True)
class Recipe:
    """Attributes:
    steps: For `REFERENCE_IMAGES` labelled images on a CPU.
    cpu_minutes: The most that preparation and steps may take on any CPU.
    preparation: Seconds before step one, for training a teacher.
    teacher: The config of another detector that teaches this one.
    """

    title: str
    about: str
    base: str
    steps: int
    burn_in_share: float
    cpu_minutes: float
    preparation: float
    plain: Setup
    small_objects: Setup
    slow_cpu: Setup
    gpu: Setup
    gpu_small_objects: Setup
    teacher: str | None = None


def _resnet_size(side: int) -> dict[str, Any]:
    scales = [(side * tenths * 4 // 25, side * tenths // 10) for tenths in (8, 9, 10, 11)]
    return {
        "_base_.train_dataloader.dataset.pipeline[0].scales": scales,
        "_base_.test_dataloader.dataset.pipeline[1].scale": scales[2],
    }


_MORE_REGIONS = {"_base_.model.train_cfg.rpn_proposal.max_per_img": 512, "_base_.model.train_cfg.rcnn.sampler.num": 128}
_MORE_REGIONS |= {"_base_.model.test_cfg.rpn.max_per_img": 300}
_RESNET = Setup("320 px on the short side, and tiles where it sees small objects", 0.32, 0.4, 0.22, tiles=0.41)
_RESNET_FEW_TILES = replace(
    _RESNET, about="320 px on the short side, and at most one tile", settings={"_base_.model.tiles.most": 1}, tiles=0.22
)
_OWLVIT = Setup("768 px, and tiles where it sees small objects", 1.15, 1.15, 0.52, {"input_size": None}, tiles=1.05)
_OWLVIT_FEW_TILES = replace(
    _OWLVIT, about="768 px, and at most one tile", settings={"_base_.model.tiles.most": 2}, tiles=0.26
)

RECIPES = {
    "owlvit": Recipe(
        title="OWL-ViT",
        about="it has scored far above the paper's ResNet at every data size tried",
        base="own_owlvit.py",
        steps=800,
        burn_in_share=0.5,
        cpu_minutes=27,
        preparation=0,
        plain=_OWLVIT,
        small_objects=_OWLVIT,
        slow_cpu=_OWLVIT_FEW_TILES,
        gpu=_OWLVIT,
        gpu_small_objects=_OWLVIT,
    ),
    "resnet": Recipe(
        title="Faster R-CNN on CLIP's ResNet-50",
        about="it is the paper's detector, here with new heads on a frozen encoder, and OWL-ViT as its teacher",
        base="own_resnet.py",
        teacher="owlvit_teacher.py",
        steps=3000,
        burn_in_share=4 / 15,
        cpu_minutes=38,
        preparation=460,
        plain=_RESNET,
        slow_cpu=_RESNET_FEW_TILES,
        # The larger setups were not timed: their seconds grow with pixels and regions.
        small_objects=Setup("480 px on the short side, and tiles", 0.55, 0.7, 0.3, _resnet_size(480), tiles=0.56),
        gpu=Setup("640 px on the short side, and tiles", 1.3, 1.6, 1.0, _resnet_size(640) | _MORE_REGIONS, tiles=1.9),
        gpu_small_objects=Setup(
            "800 px on the short side, and tiles", 1.7, 2.1, 1.1, _resnet_size(800) | _MORE_REGIONS, tiles=2.0
        ),
    ),
}
AUTO = "owlvit"
