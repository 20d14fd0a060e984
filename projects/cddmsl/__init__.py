"""CDDMSL for MMDetection. After `import cddmsl`, MMDetection's registries know this package's parts."""

import sys
from importlib import import_module
from importlib.metadata import distributions
from types import ModuleType
from typing import TYPE_CHECKING, Any

from wrapt import when_imported

import cddmsl_mmcv  # noqa: F401  Python reads no .pth file in a folder of PYTHONPATH.
from cddmsl.common.errors import InputError

if TYPE_CHECKING:
    from cddmsl.prediction.predictor import Predictor
    from cddmsl.prediction.results import Detections

__all__ = ["Detections", "InputError", "Predictor"]

# mmpretrain's models fail to import beside transformers 5. MMDetection would fail with them, but does without them.
if any(distributions(name="mmpretrain")):
    sys.modules.setdefault("mmpretrain", None)  # type: ignore[arg-type]


@when_imported("mmdet.registry")
@when_imported("mmengine.registry")
def _add_location(registries: ModuleType) -> None:
    """A registry imports its `locations` at the first look-up. So `cddmsl --help` never waits for torch."""
    for name in ("RUNNERS", "MODELS", "DATASETS", "TRANSFORMS", "METRICS", "OPTIM_WRAPPERS", "TASK_UTILS"):
        registry = getattr(registries, name)
        registry._locations, registry._imported = [*registry._locations, "cddmsl.registration"], False


def __getattr__(name: str) -> Any:
    if module := {"Predictor": "predictor", "Detections": "results"}.get(name):
        return getattr(import_module(f"cddmsl.prediction.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
