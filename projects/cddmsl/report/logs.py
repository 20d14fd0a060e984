"""A run's settings and losses, from the log folders that MMEngine leaves in its work folder."""

import ast
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# What must be equal before a difference between two runs is put down to their unlabelled images.
_EQUAL = (
    "train_cfg.max_iters",
    "train_cfg.burn_in_iters",
    "train_dataloader.batch_size",
    "test_dataloader.dataset.pipeline",
    "optim_wrapper",
    "param_scheduler",
    "load_from",
)
_EQUAL_BUT_FOR = {
    "model": {"objectives", "v2l", "regions_per_image", "teacher_momentum", "precision"},
    "train_dataloader.dataset": {"twins", "unlabelled", "taught", "taught_share", "joint_from", "classes", "aliases"},
}


@dataclass(frozen=True)
class Training:
    """One training, however often it was resumed.

    Attributes:
        config: the settings that it began with, overrides included, as a config that can be run.
        settings: that file's values. Empty if it cannot be read.
        steps: the losses by name, for each logged step, ascending.
    """

    config: Path
    settings: Mapping[str, Any]
    steps: dict[int, dict[str, float]]

    def setting(self, key: str) -> Any:
        value: Any = self.settings
        for part in key.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return value

    def differences(self, other: "Training") -> list[str]:
        """The settings of the detector and its schedule in which two trainings differ."""
        parts = [
            f"{whole}.{part}"
            for whole, free in _EQUAL_BUT_FOR.items()
            for part in {**(self.setting(whole) or {}), **(other.setting(whole) or {})}
            if part not in free
        ]
        return [key for key in (*parts, *_EQUAL) if self.setting(key) != other.setting(key)]


def read_training(work_dir: Path) -> Training | None:
    """A later start replaces the steps that it repeats, and all of a trial's."""
    training = None
    for file in sorted(work_dir.glob("*/vis_data/scalars.json")):
        if not (steps := _losses(file)):
            continue
        if training and not training.setting("trial"):
            first = min(steps)
            if kept := {step: losses for step, losses in training.steps.items() if step < first}:
                training = Training(training.config, training.settings, kept | steps)
                continue
        config = file.with_name("config.py")
        training = Training(config, _settings(config), steps)
    return training


def _losses(file: Path) -> dict[int, dict[str, float]]:
    steps = {}
    for line in file.read_bytes().splitlines():
        try:
            logged = json.loads(line)
            names = [key for key in logged if "loss" in key and not key.endswith(("/AP", "/AP50"))]  # Not "glossy/AP".
            if losses := {name: logged[name] for name in names if math.isfinite(logged[name])}:
                steps[int(logged["step"])] = losses
        except (ValueError, TypeError, KeyError, AttributeError):
            continue  # A run that is killed can leave half a line.
    return dict(sorted(steps.items()))


def _settings(config: Path) -> dict[str, Any]:
    """Reads a dumped config without running it, as a report may be made of folders from anywhere."""
    try:
        lines = ast.parse(config.read_bytes()).body
        return {ast.unparse(line.targets[0]): _value(line.value) for line in lines if isinstance(line, ast.Assign)}
    except (OSError, SyntaxError, ValueError, TypeError, RecursionError):
        return {}


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(args=[inner]):  # MMEngine writes `dict({...})` where a key is no identifier.
            return _value(inner)
        case ast.Call():
            return {keyword.arg: _value(keyword.value) for keyword in node.keywords}
        case ast.Dict():
            return {_value(key): _value(value) for key, value in zip(node.keys, node.values, strict=True)}
        case ast.List() | ast.Tuple():
            return [_value(item) for item in node.elts]
        case ast.Constant():
            return node.value
    return node and ast.unparse(node)
