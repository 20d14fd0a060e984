"""CDDMSL for MMDetection. After `import cddmsl`, MMDetection's registries know this package's parts."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from types import ModuleType
from typing import TYPE_CHECKING, Any

import cddmsl_mmcv  # noqa: F401  Python reads no .pth file in a folder of PYTHONPATH.
from cddmsl.common.errors import InputError

if TYPE_CHECKING:
    from cddmsl.prediction.predictor import Predictor
    from cddmsl.prediction.results import Detections

__all__ = ["Detections", "InputError", "Predictor"]
_REGISTRY_MODULES = ("mmengine.registry", "mmdet.registry")

# mmpretrain's models fail to import beside transformers 5. MMDetection would fail with them, but does without them.
if any(distributions(name="mmpretrain")):
    sys.modules.setdefault("mmpretrain", None)  # type: ignore[arg-type]


def _add_location(registries: ModuleType) -> None:
    """A registry imports its `locations` at the first look-up. So `cddmsl --help` never waits for torch."""
    for name in ("RUNNERS", "MODELS", "DATASETS", "TRANSFORMS", "METRICS", "OPTIM_WRAPPERS", "TASK_UTILS"):
        registry = getattr(registries, name)
        registry._locations, registry._imported = [*registry._locations, "cddmsl.registration"], False


class _RegistryFinder:
    """Adds the location when a module of registries is imported after this one."""

    @staticmethod
    def find_spec(name: str, path: list[str] | None, target: object = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in _REGISTRY_MODULES else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_add_location(module: ModuleType) -> None:
                execute(module)
                _add_location(module)

            spec.loader.exec_module = execute_and_add_location
        return spec


sys.meta_path.insert(0, _RegistryFinder)  # type: ignore[arg-type]
for _imported in filter(None, map(sys.modules.get, _REGISTRY_MODULES)):
    _add_location(_imported)


def __getattr__(name: str) -> Any:
    if module := {"Predictor": "predictor", "Detections": "results"}.get(name):
        return getattr(import_module(f"cddmsl.prediction.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
