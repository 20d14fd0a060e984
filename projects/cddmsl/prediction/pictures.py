"""Paths, PIL images and arrays as the pixels that the model takes."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from cddmsl.datasets.images import MAX_PIXELS, decode
from cddmsl.errors import InputError
from cddmsl.prediction.video import is_video

Picture = str | Path | Image.Image | np.ndarray

_FROM_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}
_FROM_RGB = {1: cv2.COLOR_GRAY2BGR, 3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGR}


def to_bgr(picture: Picture, rgb: bool = False, exif: bool = True) -> np.ndarray:
    """A new (H, W, 3) uint8 BGR array. `rgb` gives an array's channel order; files and PIL images know their own."""
    if isinstance(picture, str | Path):
        if (path := Path(picture).expanduser()).is_dir() or is_video(path.name):
            raise InputError(f"{path} holds several pictures. Use `stream` or `save` for folders and videos.")
        return decode(path, exif)
    if isinstance(picture, Image.Image):
        picture, rgb = _pil_array(picture, exif), True
    if not isinstance(picture, np.ndarray):
        raise InputError(f"A {type(picture).__name__} is no picture. Give one path, PIL image or NumPy array.")
    channels = 1 if picture.ndim == 2 else picture.shape[2] if picture.ndim == 3 else 0
    if channels not in _FROM_RGB or not picture.size:
        raise InputError(f"An array of shape {picture.shape} is no picture. Give (H, W) or (H, W, 1, 3 or 4).")
    _require_bearable(*picture.shape[:2])
    pixels, conversion = _eight_bits(picture), (_FROM_RGB if rgb else _FROM_BGR).get(channels)
    return pixels.copy() if conversion is None else cv2.cvtColor(np.ascontiguousarray(pixels), conversion)


def _require_bearable(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"The picture has more than {MAX_PIXELS:,} pixels. Cut it into tiles or scale it down.")


def _pil_array(image: Image.Image, exif: bool) -> np.ndarray:
    _require_bearable(image.height, image.width)
    upright = ImageOps.exif_transpose(image) if exif else image
    # Pillow's own conversion would clip the deep modes at 255.
    if image.mode.startswith("I"):
        return np.asarray(upright).clip(0, 65535).astype(np.uint16)
    return np.asarray(upright if image.mode in ("F", "RGB") else upright.convert("RGBA"))


def _eight_bits(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.itemsize == 2:
        return (array >> 8).astype(np.uint8)
    if array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
        return (array * 255).round().astype(np.uint8)
    raise InputError(
        f"The array is {array.dtype} from {array.min()} to {array.max()}. Give uint8, uint16, or floats from 0 to 1."
    )
