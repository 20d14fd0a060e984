"""Average precision of a test set and of its bootstrap resamples.

A resample only changes how often each image counts, so detections are matched and ranked once. Precision peaks only
at hits, so the detections between two hits collapse into one row of a sparse matrix, and one product with the
images' counts gives the curves of many resamples.
"""

import numpy as np
from scipy.sparse import csr_array

from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation.matches import Matches

RECALLS = np.linspace(0, 1, 101)
_BLOCK = 32  # Resamples computed together: enough to fill vector registers, few enough to stay in the cache.


def draw_counts(images: int, resamples: int, seed: int) -> np.ndarray:
    """(1 + resamples, images): how often each image is drawn. Row 0 is the test set itself."""
    generator = np.random.default_rng(seed)
    counts = np.ones((1 + resamples, images), np.uint8)
    for row in counts[1:]:
        row[:] = np.bincount(generator.integers(images, size=images), minlength=images)
    return counts


def precision_curves(matches: Matches) -> dict[str, np.ndarray]:
    """For each class that has an object, the best precision at each of `RECALLS` or beyond, at IoU 0.5."""
    curves = {}
    for label, (name, objects) in enumerate(zip(matches.classes, matches.objects.sum(axis=0), strict=True)):
        if objects:
            ranked = _ranked(matches, label)
            found = (ranked["hit"][ranked["excused"] & 1 == 0] & 1).cumsum()
            precision = np.append(found / np.arange(1, len(found) + 1), 0)
            curves[name] = _best_from_here(precision[None])[0, np.searchsorted(found / objects, RECALLS)]
    return curves


def average_precisions(matches: Matches, counts: np.ndarray, only_ap50: bool = False) -> np.ndarray:
    """(S, classes, thresholds) AP in [0, 1] for `counts` (S, images); NaN where a class has no object."""
    protocol = PROTOCOLS[matches.protocol]
    levels = 1 if only_ap50 else len(protocol.thresholds)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(counts), _BLOCK)]
    columns = [np.ascontiguousarray(counts[block].T, np.float32) for block in blocks]
    objects = np.concatenate([column.T @ matches.objects.astype(np.float64) for column in columns])
    result = np.zeros((*objects.shape, levels))
    for label in range(len(matches.classes)):
        ranked = _ranked(matches, label)
        for level in range(levels):
            counted = ranked["excused"] & (1 << level) == 0
            images, hits = ranked["image"][counted], np.flatnonzero(ranked["hit"][counted] & (1 << level))
            if not len(hits):
                continue
            # Row h holds the images of the detections after hit h - 1, up to and with hit h.
            steps = csr_array(
                (np.ones(hits[-1] + 1, np.float32), images[: hits[-1] + 1], np.append(0, hits + 1)),
                shape=(len(hits), counts.shape[1]),
            )
            for block, column in zip(blocks, columns, strict=True):
                found = counts[block].take(images[hits], axis=1).cumsum(axis=1, dtype=np.int64)
                tried = np.ascontiguousarray((steps @ column).T, np.int64).cumsum(axis=1)
                total = np.maximum(objects[block, label, None], 1)
                result[block, label, level] = _summarise(found, tried, total, protocol.recall_points)
    result[objects == 0] = np.nan
    return result


def _ranked(matches: Matches, label: int) -> np.ndarray:
    outcomes = matches.outcomes[matches.outcomes["label"] == label]
    return outcomes[np.argsort(-outcomes["score"], kind="stable")]


def _summarise(found: np.ndarray, tried: np.ndarray, total: np.ndarray, recall_points: int | None) -> np.ndarray:
    """(S,) AP, from the running numbers of hits and of detections (S, hits) and the number of objects (S, 1)."""
    samples, hits = found.shape
    precision = np.zeros((samples, hits + 1))  # The extra zero stands for every recall that is never reached.
    np.divide(found, np.maximum(tried, 1), out=precision[:, :-1])
    if recall_points is None:
        return (np.diff(found, prepend=0) * _best_from_here(precision)[:, :-1]).sum(axis=1) / total[:, 0]

    # The fewest hits that reach each recall. The references compare `hits / total >= recall` in floating point,
    # where 3 / 10 falls short of 3 * 0.1, so the same comparison settles the last step.
    recalls = np.linspace(0, 1, recall_points)
    needed = np.floor(recalls * total).astype(np.int64)
    needed += needed / total < recalls
    first = np.stack([row.searchsorted(row_needs) for row, row_needs in zip(found, needed, strict=True)])
    first += np.arange(samples)[:, None] * (hits + 1)
    best_between = np.maximum.reduceat(precision.ravel(), first.ravel()).reshape(first.shape)
    return _best_from_here(best_between).mean(axis=1)


def _best_from_here(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
