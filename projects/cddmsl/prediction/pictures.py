"""Paths, PIL images and arrays as the pixels that the model takes."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from cddmsl.common.errors import InputError
from cddmsl.datasets.images import decode, require_size
from cddmsl.datasets.pixels import as_bgr, pil_values
from cddmsl.datasets.video import has_frames

Picture = str | Path | Image.Image | np.ndarray


def to_bgr(picture: Picture, rgb: bool = False, exif: bool = True) -> np.ndarray:
    """A new (H, W, 3) uint8 BGR array. `rgb` gives an array's channel order; files and PIL images know their own."""
    if isinstance(picture, str | Path):
        if (path := Path(picture).expanduser()).is_dir() or has_frames(path):
            raise InputError(f"{path} holds several pictures. Use `stream` or `save` for folders and videos.")
        return decode(path, exif)
    if isinstance(picture, Image.Image):
        require_size("The picture", *picture.size)
        if isinstance(picture, ImageFile) and _loses_depth(picture):
            return decode(Path(os.fsdecode(picture.filename)), exif)
        picture, rgb = pil_values(ImageOps.exif_transpose(picture) if exif else picture), True
    if not isinstance(picture, np.ndarray):
        raise InputError(f"A {type(picture).__name__} is no picture. Give one path, PIL image or NumPy array.")
    if picture.ndim not in (2, 3) or picture.shape[2:] > (4,) or not picture.size:
        raise InputError(f"An array of shape {picture.shape} is no picture. Give (H, W) or (H, W, 1 to 4).")
    if picture.dtype.kind not in "buif":
        raise InputError(f"An array of {picture.dtype} is no picture. Give integers or floats.")
    require_size("The picture", *picture.shape[:2])
    pixels = as_bgr(picture, rgb)
    return pixels.copy() if np.may_share_memory(pixels, picture) else pixels


def _loses_depth(image: ImageFile) -> bool:
    """Pillow loads only the upper byte of 16-bit colours. An image that is not loaded yet still equals its file."""
    return bool(image.filename) and not image.tell() and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile)
