"""A domain's scores in percent with their bootstrap intervals, alone or as the difference between two runs."""

from typing import NamedTuple

import numpy as np

from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.precision import average_precisions, draw_counts

CONFIDENCE = 95
RESAMPLES = 1000


class Scores(NamedTuple):
    """Each value is (1 + resamples,): the test set's own score, then those of its resamples, NaN where undefined.

    Attributes:
        means: `AP50`, and `AP` if the protocol has several thresholds.
        classes: AP50 of each class that has an object.
    """

    means: dict[str, np.ndarray]
    classes: dict[str, np.ndarray]


def score(matches: Matches, resamples: int = RESAMPLES, seed: int = 0, only_ap50: bool = False) -> Scores:
    """The draws depend only on the seed and the number of images, so the scores of two runs are paired."""
    per_class = 100 * average_precisions(matches, draw_counts(len(matches.objects), resamples, seed), only_ap50)
    present = ~np.isnan(per_class[:, :, 0])
    with np.errstate(invalid="ignore"):  # A resample of a tiny set may hold no object at all.
        per_threshold = np.nansum(per_class, axis=1) / present.sum(axis=1, keepdims=True)
    means = {"AP50": per_threshold[:, 0]}
    if per_threshold.shape[1] > 1:
        means["AP"] = per_threshold.mean(axis=1)
    return Scores(means, {name: per_class[:, k, 0] for k, name in enumerate(matches.classes) if present[0, k]})


def interval(samples: np.ndarray) -> list[float] | None:
    """The percentile interval of one value of `Scores`, or of a difference of two; None without resamples."""
    defined = samples[1:][~np.isnan(samples[1:])]
    tail = (100 - CONFIDENCE) / 2
    return np.percentile(defined, [tail, 100 - tail]).tolist() if len(defined) else None
