"""The geometry of the page's line charts. A chart's size does not grow with its data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from cddmsl.evaluation.comparison import mismatch
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.precision import RECALLS, precision_curves
from cddmsl.report.logs import Training

LEFT, RIGHT, TOP, BOTTOM = 42, 304, 16, 166  # The plot's edges, in a picture of 320 x 204.
_POINTS = 100  # Of one stage of a loss.
_MOST_LOSSES, _MOST_CLASSES = 12, 5
_round_ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values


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
    across, up = (_Axis(np.arange(0, 101, 25), edges) for edges in ((LEFT, RIGHT), (BOTTOM, TOP)))
    lines = {name: _path(across.place(100 * RECALLS), up.place(100 * curve)) for name, curve in curves.items()}
    return Chart(title, "Recall (%)", "Precision (%)", lines, across.labels(), up.labels())


def loss_charts(training: Training) -> list[Chart]:
    """One chart a loss, on a common axis of steps. A line breaks at the switch, so no mean spans two stages."""
    last = max(*training.steps, 4)  # With fewer, ticks would fall between steps.
    across = _Axis(_round_ticks(0, last), (LEFT, RIGHT), end=last)
    switch = training.setting("train_cfg.burn_in_iters")
    switch = switch if isinstance(switch, int) and 0 < switch < max(training.steps) else 0
    switch_at = across.place(switch) if switch else None
    names = list(dict.fromkeys(name for losses in training.steps.values() for name in losses))
    charts = []
    for name in names[:_MOST_LOSSES]:
        points = np.array([(step, losses[name]) for step, losses in training.steps.items() if name in losses])
        stages = [_thinned(part) for part in np.split(points, [np.sum(points[:, 0] <= switch)]) if len(part)]
        values = np.concatenate(stages)[:, 1]
        up = _Axis(_round_ticks(values.min(initial=0), values.max(initial=0)), (BOTTOM, TOP))
        line = "".join(_path(across.place(stage[:, 0]), up.place(stage[:, 1])) for stage in stages)
        title = "Total loss" if name == "loss" else name
        charts.append(Chart(title, "Step", "", {name: line}, across.labels(), up.labels(), switch_at))
    return charts


def _thinned(points: np.ndarray) -> np.ndarray:
    return np.array([part.mean(axis=0) for part in np.array_split(points, min(len(points), _POINTS))])


def _path(xs: np.ndarray, ys: np.ndarray) -> str:
    """It ends in a stroke of no length, so that a single point shows as a dot."""
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True)) + "h0"


class _Axis:
    """Maps the values from the first tick to the last one, or to `end`, onto the picture between two `edges`."""

    def __init__(self, ticks: Any, edges: tuple[int, int], end: float | None = None) -> None:
        self.ticks, self.edges, self.end = ticks, edges, end or ticks[-1]

    def place(self, values: Any) -> Any:
        return np.interp(values, (self.ticks[0], self.end), self.edges).round(1)

    def labels(self) -> dict[float, str]:
        unit, suffix = (1000, "k") if 1000 <= self.ticks[1] - self.ticks[0] < 1e6 else (1, "")
        ticks = self.ticks[self.ticks <= self.end]
        return {self.place(tick): f"{tick / unit:g}{suffix}" if tick else "0" for tick in ticks}
