"""Checkpoints in MMEngine's layout that hold only tensors and plain values."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from cddmsl.common.errors import InputError
from cddmsl.common.paths import written_whole
from cddmsl.common.tensors import open_weights

FORMAT = 1
FINAL, BURN_IN, BEST = "detector.pth", "burn_in.pth", "best.pth"


def plain(value: Any) -> Any:
    """A copy without config classes and with tensors on the CPU, as `weights_only=True` demands."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    if isinstance(value, Path):
        return str(value)
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value


def save(path: Path, state_dict: Mapping, meta: Mapping, **rest: Any) -> None:
    content = plain({"meta": {**meta, "cddmsl_format": FORMAT}, "state_dict": state_dict, **rest})
    try:
        with written_whole(path) as partial:
            torch.save(content, partial)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{path} could not be written. Is the disk full? Earlier files are intact. ({error})"
        ) from error


def load(path: Path) -> dict:
    content = open_weights(path)
    version = content.get("meta", {}).get("cddmsl_format") if isinstance(content, dict) else None
    if version is None:
        raise InputError(f"{path} is no checkpoint of cddmsl. For the authors' detectors, run `cddmsl convert` first.")
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this cddmsl reads up to {FORMAT}. Upgrade cddmsl.")
    return content


def load_detector(path: Path) -> dict:
    content = load(path)
    if "model" not in content["meta"]:
        raise InputError(f"{path} holds no detector. Give a checkpoint of `cddmsl train` or `cddmsl convert`.")
    return content


def in_folder(folder: str | Path) -> list[Path]:
    """The `iter_N.pth` files, oldest step first."""
    steps = {path: path.stem.removeprefix("iter_") for path in Path(folder).glob("iter_*.pth")}
    return sorted((path for path, step in steps.items() if step.isdigit()), key=lambda path: int(steps[path]))


def peek(path: str | Path) -> dict:
    """A checkpoint's `meta` without reading its tensors. Empty if there is none: `load` then says why."""
    with suppress(OSError, RuntimeError, UnpicklingError, LookupError, TypeError):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)["meta"]
    return {}


def is_trial(path: Path) -> bool:
    """A damaged file counts as a real run's, and is kept."""
    return bool(peek(path).get("trial"))
