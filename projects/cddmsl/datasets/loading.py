"""The step from a record to the input of MMDetection's transforms."""

from typing import Any

from cddmsl.datasets.images import decode
from cddmsl.datasets.records import Record


def load_record(record: Record, exif: bool) -> dict[str, Any]:
    """What `LoadImageFromFile` gives, through this project's decoder: `img` is (H, W, 3) uint8 BGR, shapes (H, W)."""
    image = decode(record.image, exif=exif)
    return dict(img=image, img_path=str(record.image), img_shape=image.shape[:2], ori_shape=image.shape[:2])
