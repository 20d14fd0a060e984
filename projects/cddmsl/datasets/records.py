"""The one record type that every annotation format is read into."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Kind(IntEnum):
    """How a box counts."""

    OBJECT = 0
    DIFFICULT = 1  # Trained as an object; neither a hit nor a miss when scored.
    CROWD = 2  # A region of unseparated objects: not trained on, and detections inside it are not scored.


@dataclass(frozen=True, slots=True)
class Record:
    """One image and its boxes.

    Attributes:
        size: (width, height) in the frame of the boxes.
        boxes: (N, 4) float64, continuous `x1 y1 x2 y2` in original pixels.
        labels: (N,) int64, indices into the `classes` of the set that holds the record.
        kinds: (N,) uint8 values of `Kind`.
        unannotated: The labels whose objects may be in the image without a box, since its set does not label them.
    """

    image: Path
    size: tuple[int, int]
    boxes: np.ndarray
    labels: np.ndarray
    kinds: np.ndarray
    unannotated: tuple[int, ...] = ()


class Truth(NamedTuple):
    """One test image's ground truth: boxes (G, 4) as `x1 y1 x2 y2` in original pixels, labels (G,) and kinds (G,)."""

    domain: str
    image: int  # Its position in the domain.
    boxes: np.ndarray
    labels: np.ndarray
    kinds: np.ndarray
