"""Pictures of detections."""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cddmsl.common.printing import printable
from cddmsl.datasets.domains import colour
from cddmsl.prediction.fonts import font_for
from cddmsl.prediction.results import Detections

_LONGEST_NAME = 60  # Letters.
_load_font = lru_cache(16)(ImageFont.truetype)


def draw(image: np.ndarray, found: Detections, classes: Sequence[str]) -> Image.Image:
    """A drawn copy of `image`, which is (H, W, 3) uint8 BGR."""
    draw_on(drawn := image.copy(), found, classes)
    return Image.frombytes("RGB", drawn.shape[1::-1], drawn.data, "raw", "BGR")


def draw_on(image: np.ndarray, found: Detections, classes: Sequence[str]) -> None:
    """Change `image` itself, so that a large picture is never copied. The best detection ends up on top."""
    unit = max(1, round(max(image.shape) / 500))
    for box, score, name in reversed(found):
        tint, (x1, y1, x2, y2) = colour(classes.index(name))[::-1], map(round, box)
        for inset in range(min(unit, (x2 - x1) // 2, (y2 - y1) // 2) + 1):
            cv2.rectangle(image, (x1 + inset, y1 + inset), (x2 - inset, y2 - inset), tint)
        tag = _tag(f"{name[:_LONGEST_NAME]} {score:.2f}", 6 + 5 * unit, tint)
        left, top = max(0, min(x1, image.shape[1] - tag.shape[1])), max(0, y1 - len(tag))
        place = image[top : top + len(tag), left : left + tag.shape[1]]
        place[:] = tag[: place.shape[0], : place.shape[1]]


def _tag(text: str, size: int, tint: tuple[int, ...]) -> np.ndarray:
    """(H, W, 3) black text on `tint`. A letter that no font has is spelled as its code, so names stay distinct."""
    letters = unicodedata.normalize("NFC", printable(text))
    letters = "".join(letter if font_for(letter) else ascii(letter)[1:-1] for letter in letters)
    runs = [(_load_font(font, size), "".join(run)) for font, run in groupby(letters, font_for) if font]
    edges = np.cumsum([1, *(font.getlength(run) for font, run in runs)]).tolist()
    tag = Image.new("RGB", (math.ceil(edges[-1]) + 1, round(1.25 * size)), tint)
    for left, (font, run) in zip(edges, runs, strict=False):
        ImageDraw.Draw(tag).text((left, size), run, "black", font, anchor="ls")
    return np.asarray(tag)
