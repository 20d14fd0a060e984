"""Scores as text, always under a heading that says what they were measured on."""

from collections.abc import Sequence

import numpy as np
from terminaltables import AsciiTable

from cddmsl.common.printing import printable
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.scores import CONFIDENCE, Scores, interval

_MEAN_ROWS = {"AP50": "mean AP50", "AP": "mean AP, IoU 0.50:0.95"}


def score_table(domain: str, matches: Matches, scores: Scores) -> str:
    rows = [["class", "objects", "AP50", f"{CONFIDENCE}% interval"]]
    for name, objects in zip(matches.classes, matches.objects.sum(axis=0), strict=True):
        cells = _estimate(scores.classes[name]) if objects else ["-", "not in the mean"]
        rows.append([name, str(objects), *cells])
    rows += [[_MEAN_ROWS[key], "", *_estimate(samples)] for key, samples in scores.means.items()]
    return _render(domain, matches, rows, footer=len(scores.means))


def difference_table(domain: str, matches: Matches, first: Scores, second: Scores) -> str:
    pairs = [(name, samples, second.classes[name]) for name, samples in first.classes.items()]
    pairs += [(_MEAN_ROWS[key], samples, second.means[key]) for key, samples in first.means.items()]
    rows = [["class", "A", "B", "B - A", f"paired {CONFIDENCE}% interval"]]
    rows += [[name, f"{a[0]:.1f}", f"{b[0]:.1f}", *_estimate(b - a, "+")] for name, a, b in pairs]
    return _render(domain, matches, rows, footer=len(first.means))


def one_decimal(value: float, sign: str = "") -> str:
    return f"{round(float(value), 1) + 0.0:{sign}.1f}"  # Adding zero turns the -0.0 of a rounding error into 0.0.


def _estimate(samples: np.ndarray, sign: str = "") -> list[str]:
    value, *ends = (one_decimal(number, sign) for number in (samples[0], *(interval(samples) or ())))
    return [value, " to ".join(ends) or "-"]


def _render(domain: str, matches: Matches, rows: Sequence[Sequence[str]], footer: int) -> str:
    table = AsciiTable([[printable(cell) for cell in row] for row in rows])
    table.justify_columns = dict.fromkeys(range(1, len(rows[0])), "right")
    lines = table.table.splitlines()
    lines.insert(-1 - footer, lines[0])
    heading = (
        f"{domain}: protocol {matches.protocol} ({PROTOCOLS[matches.protocol].title}); split {matches.split}; "
        f"{len(matches.objects)} images; {matches.objects.any(axis=0).sum()} classes"
    )
    return "\n".join([printable(heading), *lines])
