"""What sets the benchmarks' scoring rules apart."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Protocol:
    """One way from detections to average precision.

    Attributes:
        thresholds: IoU thresholds, ascending from 0.5; at most 16, as outcomes are stored as one bit each.
        recall_points: how many evenly spaced recalls the precision is read at; None integrates the whole curve.
        second_choice: whether a detection whose best box is taken, or is difficult, may match another one.
        max_detections: how many detections of one class count in one image.
    """

    title: str
    thresholds: tuple[float, ...]
    recall_points: int | None
    second_choice: bool
    max_detections: int | None


# pycocotools' thresholds come from `linspace` too; a rounded 0.9 would differ from its 0.8999999999999999.
_COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_MAX_DETECTIONS = 100
PROTOCOLS = {
    "coco": Protocol("COCO, 101-point", _COCO_THRESHOLDS, 101, True, COCO_MAX_DETECTIONS),
    "coco_unlimited": Protocol("COCO, 101-point, any number of detections", _COCO_THRESHOLDS, 101, True, None),
    "voc11": Protocol("VOC, 11-point", (0.5,), 11, False, None),
    "voc_area": Protocol("VOC, area under the curve", (0.5,), None, False, None),
}
