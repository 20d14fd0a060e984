"""What prediction takes in and gives back."""

from pathlib import Path
from typing import NamedTuple

import numpy as np


class Frame(NamedTuple):
    """An image, or one frame of a video. The last three fields are None for an image."""

    pixels: np.ndarray  # (H, W, 3) uint8 BGR.
    path: Path | None = None  # None for a picture in memory.
    number: int | None = None  # From 0.
    seconds: float | None = None
    fps: float | None = None


class Detections(NamedTuple):
    """Best first. `boxes` are `x1 y1 x2 y2` in the pixels of the picture as displayed, and `labels` are names."""

    boxes: list[list[float]]
    scores: list[float]
    labels: list[str]
