"""Pictures of detections."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cddmsl.datasets.domains import colour
from cddmsl.prediction.results import Detections


def to_pil(image: np.ndarray) -> Image.Image:
    """`image` is (H, W, 3) uint8 BGR. Pillow swaps the channels ten times as fast as NumPy."""
    return Image.frombytes("RGB", image.shape[1::-1], np.ascontiguousarray(image).data, "raw", "BGR")


def draw(image: np.ndarray, found: Detections, classes: Sequence[str]) -> Image.Image:
    """`image` is (H, W, 3) uint8 BGR. The best detection ends up on top."""
    picture = to_pil(image)
    pen, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 500))
    font = ImageFont.load_default(6 + 5 * unit)
    for box, score, name in reversed(list(zip(*found, strict=True))):
        tint, text = colour(classes.index(name)), f"{name} {score:.2f}"
        pen.rectangle(box, outline=tint, width=unit + 1)
        _, _, width, height = pen.textbbox((0, 0), text, font)
        left, top = max(0, min(box[0], picture.width - width - 2)), max(0, box[1] - height - 1)
        pen.rectangle((left, top, left + width + 2, top + height + 1), fill=tint)
        pen.text((left + 1, top), text, "black", font)
    return picture
