"""CDDMSL for MMDetection. Importing the package fills MMDetection's registries."""

import sys
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cddmsl_mmcv  # noqa: F401  Python reads no .pth file in a folder of PYTHONPATH.
from cddmsl.common.errors import InputError

if TYPE_CHECKING:
    from cddmsl.prediction.predictor import Predictor
    from cddmsl.prediction.results import Detections

__all__ = ["Detections", "InputError", "Predictor"]

# mmpretrain's models fail to import beside transformers 5. MMDetection would fail with them, but does without them.
if any(distributions(name="mmpretrain")):
    sys.modules.setdefault("mmpretrain", None)  # type: ignore[arg-type]

# The `cddmsl` command registers only when it needs a model, so that `--help` and `check` start at once.
if Path(sys.argv[0]).stem != "cddmsl":
    import_module("cddmsl.registration")


def __getattr__(name: str) -> Any:
    if module := {"Predictor": "predictor", "Detections": "results"}.get(name):
        return getattr(import_module(f"cddmsl.prediction.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
