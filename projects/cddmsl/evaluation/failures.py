"""What goes wrong on a domain at one score threshold, and the file that keeps it for the report page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from cddmsl.datasets.records import Kind
from cddmsl.evaluation.files import FAILURES, load_json
from cddmsl.evaluation.matching import Matched, Truth

# An object's side as a share of its image's, by area. In a 640-pixel square these are COCO's 32 and 96 pixels.
SIZE_LIMITS = (0.05, 0.15)
_EXAMPLES = 3
_MOST_MARKS = 40  # Of each kind, in one picture.

_MarkKind = Literal["hit", "false", "missed"]
_Count = Annotated[int, msgspec.Meta(ge=0)]
_Side = Annotated[int, msgspec.Meta(ge=1)]


class Tested(NamedTuple):
    """One test image. `size` is (width, height) in the frame of the boxes."""

    file: str
    size: tuple[int, int]
    truth: Truth
    matched: Matched


class Tally(msgspec.Struct):
    hits: _Count
    false_alarms: _Count
    missed: _Count

    @property
    def objects(self) -> int:
        return self.hits + self.missed


class Mark(msgspec.Struct):
    """`box` is `x1 y1 x2 y2` in the image's pixels. A missed object has no score."""

    kind: _MarkKind
    label: str
    box: tuple[float, float, float, float]
    score: float | None = None


class Example(msgspec.Struct):
    file: str
    size: tuple[_Side, _Side]
    tally: Tally
    marks: list[Mark]


class Failures(msgspec.Struct):
    """Counts at IoU 0.5, of the detections that score `threshold` or more.

    Attributes:
        sizes: the numbers of objects found and present, among small, medium and large ones.
        best, worst: the images with the most and the fewest hits less mistakes. No image is in both.
    """

    threshold: float
    total: Tally
    classes: dict[str, Tally]
    sizes: Annotated[list[tuple[_Count, _Count]], msgspec.Meta(min_length=3, max_length=3)]
    best: list[Example]
    worst: list[Example]


class FailuresFile(msgspec.Struct):
    version: Literal[1]
    domains: dict[str, Failures]


def load_failures(folder: Path) -> dict[str, Failures]:
    return load_json(folder / FAILURES, FailuresFile).domains if (folder / FAILURES).exists() else {}


def find_failures(images: Sequence[Tested], classes: Sequence[str]) -> Failures:
    outcomes = np.concatenate([image.matched.outcomes for image in images])
    is_object = np.concatenate([image.truth.kinds for image in images]) == Kind.OBJECT
    labels = np.concatenate([image.truth.labels for image in images])[is_object]
    boxes = np.concatenate([image.truth.boxes for image in images])[is_object]
    owners = np.repeat(np.arange(len(images)), [len(image.truth.labels) for image in images])[is_object]

    threshold = _best_threshold(outcomes, len(labels))
    hits, false_alarms = (outcomes[chosen] for chosen in _judged(outcomes, threshold))
    missed = np.concatenate([image.matched.found_at for image in images])[is_object] < threshold
    by_class = _counts((hits["label"], false_alarms["label"], labels[missed]), len(classes))
    by_image = _counts((hits["image"], false_alarms["image"], owners[missed]), len(images))

    areas = np.array([image.size for image in images], float).prod(axis=1)
    sizes = np.digitize((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) / areas[owners], np.square(SIZE_LIMITS))

    mistakes = by_image[:, 1:].sum(axis=1)
    margin = by_image[:, 0] - mistakes
    ranked = np.lexsort((mistakes, -margin))
    best = ranked[margin[ranked] > 0][:_EXAMPLES]
    worst = ranked[(mistakes[ranked] > 0) & ~np.isin(ranked, best)][::-1][:_EXAMPLES]

    return Failures(
        threshold,
        Tally(*by_class.sum(axis=0).tolist()),
        {name: Tally(*row) for name, row in zip(classes, by_class.tolist(), strict=True)},
        [(found, present) for found, present in _counts((sizes[~missed], sizes), len(SIZE_LIMITS) + 1).tolist()],
        [_example(images[n], threshold, classes) for n in best],
        [_example(images[n], threshold, classes) for n in worst],
    )


def _counts(indices: Sequence[np.ndarray], length: int) -> np.ndarray:
    """(length, len(indices)): how often each value occurs in each array."""
    return np.stack([np.bincount(values, minlength=length) for values in indices], axis=1)


def _best_threshold(outcomes: np.ndarray, objects: int) -> float:
    """The score with the highest F1. A fixed one would favour the detectors whose scores happen to suit it."""
    counted = outcomes[(outcomes["excused"] & 1 == 0) & np.isfinite(outcomes["score"])]
    if not len(counted):
        return 0.0
    negated, group = np.unique(-counted["score"], return_inverse=True)
    found, tried = np.bincount(group, counted["hit"] & 1).cumsum(), np.bincount(group).cumsum()
    return float(-negated[np.argmax(found / (tried + objects))])


def _judged(outcomes: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """(D,) masks of the hits and of the false alarms."""
    kept = outcomes["score"] >= threshold
    return kept & (outcomes["hit"] & 1 == 1), kept & ((outcomes["hit"] | outcomes["excused"]) & 1 == 0)


def _example(image: Tested, threshold: float, classes: Sequence[str]) -> Example:
    truth, (outcomes, boxes, found_at) = image.truth, image.matched

    def mark(kind: _MarkKind, label: int, box: np.ndarray, score: float | None = None) -> Mark:
        inside = np.nan_to_num(box.astype(float)).clip(0, image.size * 2).round(1)
        return Mark(kind, classes[label], tuple(inside.tolist()), score)

    hits, false_alarms = map(np.flatnonzero, _judged(outcomes, threshold))
    missed = np.flatnonzero((truth.kinds == Kind.OBJECT) & (found_at < threshold))
    labels, scores = outcomes["label"], outcomes["score"].tolist()
    marks = [mark("hit", labels[n], boxes[n], scores[n]) for n in hits[:_MOST_MARKS]]
    marks += [mark("false", labels[n], boxes[n], scores[n]) for n in false_alarms[:_MOST_MARKS]]
    marks += [mark("missed", truth.labels[n], truth.boxes[n]) for n in missed[:_MOST_MARKS]]
    return Example(image.file, image.size, Tally(len(hits), len(false_alarms), len(missed)), marks)
