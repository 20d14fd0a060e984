"""Scores a checkpoint on labelled sets, and splits their objects by size into found, misnamed, mislocated and missed.

    python benchmarks/errors.py CHECKPOINT SET... [--tiles N]

Detections count from the score with the best F1 on each set. Misnamed is a box of another class with an IoU of 0.5 or
more; mislocated is one of the right class with an IoU of 0.1 or more. "Pooled" ranks all classes together, so that a
class with three objects cannot swing it.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

from cddmsl.common.names import ClassList
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.datasets.records import Kind
from cddmsl.datasets.sets import load_set
from cddmsl.evaluation.failures import SIZE_LIMITS, Tested, find_failures
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.matching import Truth, match
from cddmsl.evaluation.scores import score
from cddmsl.prediction.predictor import Predictor

FATES = ("found", "misnamed", "mislocated", "missed")
SIZES = ("small", "medium", "large")


def tested_images(predictor: Predictor, path: Path) -> list[Tested]:
    images = []
    for number, record in enumerate(load_set({"path": path}, "test", ClassList(predictor.classes)).records):
        found, truth = predictor(record.image), Truth("", number, record.boxes, record.labels, record.kinds)
        labels = np.array([predictor.classes.index(name) for name in found.labels], int)
        matched = match(truth, np.reshape(found.boxes, (-1, 4)), np.array(found.scores), labels, PROTOCOLS["coco"])
        images.append(Tested(str(record.image), record.size, truth, matched))
    return images


def ap50(images: list[Tested], classes: int) -> float:
    """With one class, all detections are ranked together."""
    outcomes = np.concatenate([image.matched.outcomes for image in images])
    outcomes["label"] %= classes
    labels = [image.truth.labels[image.truth.kinds == Kind.OBJECT] % classes for image in images]
    objects = np.stack([np.bincount(own, minlength=classes) for own in labels])
    return score(Matches("coco", "", list(map(str, range(classes))), "", objects, outcomes), 0).means["AP50"][0]


def fates(image: Tested, threshold: float) -> np.ndarray:
    """(sizes, fates): the numbers of this image's objects."""
    truth, (outcomes, boxes, found_at) = image.truth, image.matched
    kept = outcomes["score"] >= threshold
    overlaps = box_iou(torch.tensor(truth.boxes), torch.tensor(boxes[kept])).numpy()
    same = truth.labels[:, None] == outcomes["label"][kept]
    tests = [found_at >= threshold, (~same & (overlaps >= 0.5)).any(1), (same & (overlaps >= 0.1)).any(1)]
    sides = np.sqrt((truth.boxes[:, 2:] - truth.boxes[:, :2]).prod(1) / np.prod(image.size))
    counts = np.zeros((len(SIZES), len(FATES)), int)
    np.add.at(counts, (np.digitize(sides, SIZE_LIMITS), np.select(tests, [0, 1, 2], 3)), truth.kinds == Kind.OBJECT)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--tiles", type=int, default=0)
    args = parser.parse_args()
    predictor = Predictor(args.checkpoint, score_thr=0.01, tiles=args.tiles, one_class=False)
    classes = list(predictor.classes)
    print(f"| Set | AP50 | Pooled | {' | '.join(SIZES)} |  ({' / '.join(FATES)})")
    for path in args.sets:
        images = tested_images(predictor, path)
        threshold = find_failures(images, classes).threshold
        cells = [" / ".join(map(str, row)) for row in sum(fates(image, threshold) for image in images)]
        scores = [f"{ap50(images, count):.1f}" for count in (len(classes), 1)]
        print(f"| {' | '.join([path.parent.name, *scores, *cells])} |  from {threshold:.2f}", flush=True)


if __name__ == "__main__":
    main()
