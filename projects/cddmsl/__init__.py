"""CDDMSL for MMDetection. Importing the package fills MMDetection's registries."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cddmsl.errors import InputError

if TYPE_CHECKING:
    from cddmsl.prediction.predictor import Predictor

__all__ = ["InputError", "Predictor"]

# The `cddmsl` command registers only when it needs a model, so that `--help` and `check` start at once.
if Path(sys.argv[0]).stem != "cddmsl":
    import_module("cddmsl.registration")


def __getattr__(name: str) -> Any:
    if name == "Predictor":
        return import_module("cddmsl.prediction.predictor").Predictor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
