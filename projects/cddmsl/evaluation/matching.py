"""Match one image's detections to its boxes, under any protocol and at all of its IoU thresholds at once."""

from typing import NamedTuple

import numpy as np

from cddmsl.datasets.protocols import Protocol
from cddmsl.datasets.records import Kind, Truth

# One scored detection. Bit t of `hit` says that it found an object at threshold t, and bit t of `excused` that it
# found only a difficult box or a crowd region there. With neither bit set it is a false positive.
OUTCOME = np.dtype([("image", "<i4"), ("label", "<i4"), ("score", "<f4"), ("hit", "<u2"), ("excused", "<u2")])


class Matched(NamedTuple):
    """One image's result.

    Attributes:
        outcomes, boxes: (D,) and (D, 4), of each detection that counts, ordered by label and then by falling score.
        found_at: (G,) the score of the detection that hit each true box at the first threshold, or minus infinity.
    """

    outcomes: np.ndarray
    boxes: np.ndarray
    found_at: np.ndarray


def match(truth: Truth, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, protocol: Protocol) -> Matched:
    """Give each object to the detection with the highest score that overlaps it enough.

    Args:
        boxes: (D, 4), in the frame of `truth`. D may be 0.
        scores: (D,). Equal scores keep their order.
        labels: (D,), in the label space of `truth`.
    """
    order = np.lexsort((-scores, labels))
    if protocol.max_detections is not None and len(order) > protocol.max_detections:
        rank_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
        order = order[rank_in_class < protocol.max_detections]
    outcomes = np.zeros(len(order), OUTCOME)
    outcomes["image"], outcomes["label"], outcomes["score"] = truth.image, labels[order], scores[order]

    detection, target = np.nonzero(labels[order, None] == truth.labels)
    overlap = _overlap(boxes[order[detection]], truth.boxes[target], truth.kinds[target] == Kind.CROWD)
    close = overlap >= protocol.thresholds[0]
    detection, target, overlap = detection[close], target[close], overlap[close]
    kind = truth.kinds[target]
    reached = (1 << np.searchsorted(protocol.thresholds, overlap, side="right")) - 1

    # Each detection's pairs, best first. Between equal overlaps COCO takes the last box, and VOC the first object.
    if protocol.second_choice:
        pairs = np.lexsort((-target, -overlap, detection))
    else:
        pairs = np.lexsort((target, kind, -overlap, kind == Kind.CROWD, detection))
        is_best = np.diff(detection[pairs], prepend=-1) > 0
        pairs = pairs[is_best | (kind[pairs] == Kind.CROWD)]

    # Greedy matching is sequential, but few pairs are left, and a bit mask settles every threshold in one step.
    hit, excused, taken = [0] * len(order), [0] * len(order), [0] * len(truth.boxes)
    found_at = np.full(len(truth.boxes), -np.inf, np.float32)
    columns = (detection, target, reached, kind == Kind.OBJECT)
    for found, box, bits, is_object in zip(*(column[pairs].tolist() for column in columns), strict=True):
        if is_object:
            won = bits & ~(hit[found] | taken[box])
            hit[found] |= won
            taken[box] |= won
            if won & 1:
                found_at[box] = scores[order[found]]
        else:
            excused[found] |= bits
    outcomes["hit"], outcomes["excused"] = hit, excused
    outcomes["excused"] &= ~outcomes["hit"]
    return Matched(outcomes, boxes[order], found_at)


def _overlap(found: np.ndarray, true: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    """(P,) IoU of P pairs of boxes; for a crowd region, the share of the detection that lies inside it."""
    found = found.astype(np.float64)
    with np.errstate(all="ignore"):  # Empty and non-finite boxes give NaN, which reaches no threshold.
        sides = np.minimum(found[:, 2:], true[:, 2:]) - np.maximum(found[:, :2], true[:, :2])
        shared = np.maximum(sides, 0).prod(axis=1)
        found_area, true_area = ((box[:, 2:] - box[:, :2]).prod(axis=1) for box in (found, true))
        return shared / np.where(is_crowd, found_area, found_area + true_area - shared)
