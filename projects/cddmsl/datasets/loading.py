"""The step from a record to the input of MMDetection's transforms."""

from typing import Any

import numpy as np

from cddmsl.datasets.images import decode
from cddmsl.datasets.records import Record


def load_record(record: Record, exif: bool) -> dict[str, Any]:
    return as_loaded(decode(record.image, exif=exif), record)


def as_loaded(image: np.ndarray, record: Record) -> dict[str, Any]:
    """What `LoadImageFromFile` gives: `img` is (H, W, 3) uint8 BGR, and the shapes are (H, W)."""
    return dict(img=image, img_path=str(record.image), img_shape=image.shape[:2], ori_shape=image.shape[:2])
