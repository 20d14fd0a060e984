"""The geometry of the page's line charts. A chart's size does not grow with its data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cddmsl.evaluation.comparison import mismatch
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.precision import RECALLS, precision_curves
from cddmsl.report.logs import Training

LEFT, RIGHT, TOP, BOTTOM = 42, 304, 16, 166  # The plot's edges, in a picture of 320 x 204.
_POINTS = 100  # Of one stage of a loss.
_MOST_LOSSES, _MOST_CLASSES = 12, 5


@dataclass(frozen=True)
class Chart:
    """Positions are in the picture's units.

    Attributes:
        lines: the `d` of an SVG path, by name.
        x_ticks, y_ticks: labels by position.
        switch: where the joint stage begins.
    """

    title: str
    x_title: str
    y_title: str
    lines: dict[str, str]
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    switch: float | None = None


def precision_charts(final: Matches, others: Mapping[str, Matches | None]) -> list[Chart]:
    """The mean over classes beside that of any `others` on the same images, then the weakest classes on their own."""
    curves = precision_curves(final)
    means = {"This detector": curves}
    means |= {name: precision_curves(other) for name, other in others.items() if other and not mismatch(other, final)}
    charts = [_precision_chart("Mean of all classes", {n: np.mean(list(c.values()), axis=0) for n, c in means.items()})]
    if len(curves) > 1:
        weakest = sorted(curves, key=lambda name: curves[name].mean())[:_MOST_CLASSES]
        title = "Each class" if len(curves) <= _MOST_CLASSES else f"The {_MOST_CLASSES} weakest classes"
        charts.append(_precision_chart(title, {name: curves[name] for name in weakest}))
    return charts


def _precision_chart(title: str, curves: Mapping[str, np.ndarray]) -> Chart:
    axis = _Axis(0, 100, 25)
    lines = {name: _path(axis.x(100 * RECALLS), axis.y(100 * curve)) for name, curve in curves.items()}
    return Chart(title, "Recall (%)", "Precision (%)", lines, axis.x_ticks(), axis.y_ticks())


def loss_charts(training: Training) -> list[Chart]:
    """One chart a loss, on a common axis of steps. A line breaks at the switch, so no mean spans two stages."""
    last = max(*training.steps, 4)  # With fewer, ticks would fall between steps.
    across = replace(_Axis.around(0, last), high=last)
    switch = training.setting("train_cfg.burn_in_iters")
    switch = switch if isinstance(switch, int) and 0 < switch < max(training.steps) else 0
    names = list(dict.fromkeys(name for losses in training.steps.values() for name in losses))
    charts = []
    for name in names[:_MOST_LOSSES]:
        points = np.array([(step, losses[name]) for step, losses in training.steps.items() if name in losses])
        stages = [_thinned(part) for part in np.split(points, [np.sum(points[:, 0] <= switch)]) if len(part)]
        values = np.concatenate(stages)[:, 1]
        up = _Axis.around(min(values.min(), 0), max(values.max(), 0))
        line = "".join(_path(across.x(stage[:, 0]), up.y(stage[:, 1])) for stage in stages)
        at = float(across.x(np.array(switch))) if switch else None
        title = "Total loss" if name == "loss" else name
        charts.append(Chart(title, "Step", "", {name: line}, across.x_ticks(), up.y_ticks(), at))
    return charts


def _thinned(points: np.ndarray) -> np.ndarray:
    return np.array([part.mean(axis=0) for part in np.array_split(points, min(len(points), _POINTS))])


def _path(xs: np.ndarray, ys: np.ndarray) -> str:
    """It ends in a stroke of no length, so that a single point shows as a dot."""
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True)) + "h0"


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, low: float, high: float) -> "_Axis":
        """At most five round steps that cover both values."""
        span = max(high - low, 1e-9)
        unit = 10 ** math.floor(math.log10(span / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= span)
        low = math.floor(low / step) * step
        return cls(low, max(math.ceil(high / step) * step, low + step), step)

    def x(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, (self.low, self.high), (LEFT, RIGHT)).round(1)

    def y(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, (self.low, self.high), (BOTTOM, TOP)).round(1)

    def x_ticks(self) -> dict[float, str]:
        return {float(self.x(value)): label for value, label in self._ticks()}

    def y_ticks(self) -> dict[float, str]:
        return {float(self.y(value)): label for value, label in self._ticks()}

    def _ticks(self) -> list[tuple[np.ndarray, str]]:
        values = np.arange(round(self.low / self.step), math.floor(self.high / self.step + 1e-6) + 1) * self.step
        unit, suffix = (1000, "k") if 1000 <= self.step < 1e6 else (1, "")
        return [(value, f"{value / unit:g}{suffix}" if value else "0") for value in values]
