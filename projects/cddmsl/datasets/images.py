"""The one image decoder, and the one rule for EXIF orientation."""

import logging
import os
import struct
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from cddmsl.errors import InputError

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
MAX_PIXELS = 120_000_000  # 360 MB once decoded, and every loader process may hold one.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF")  # By content: downloads are often misnamed.
_UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jp2", ".jxl", ".dng", ".cr2", ".nef", ".arw")
UNREAD = "pictures are of a type that is not read; convert them to JPEG or PNG"


class Header(NamedTuple):
    """Stored size, and the EXIF orientation: 1 is upright, 2 to 4 keep the size, 5 to 8 swap its sides."""

    width: int
    height: int
    orientation: int

    def size(self, exif: bool) -> tuple[int, int]:
        return (self.height, self.width) if exif and self.orientation >= 5 else (self.width, self.height)


def read_header(path: Path) -> Header:
    too_large = f"{path}: has more than {MAX_PIXELS:,} pixels. Cut it into tiles or scale it down."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                header = Header(*image.size, _orientation(image))
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except (OSError, ValueError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"{path}: cannot be opened ({reason}).") from None
        raise InputError(f"{path}: is empty, damaged or not an image. Copy it again or remove it.") from None
    if header.width * header.height > MAX_PIXELS:
        raise InputError(too_large)
    return header


def _orientation(image: Image.Image) -> int:
    # `getexif` would decode a whole PNG, and would honour XMP tags, which OpenCV ignores.
    tags = Image.Exif()
    try:
        tags.load(image.info.get("exif", b""))
        value = tags.get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return 1  # As in OpenCV, damaged metadata leaves the picture as it is stored.
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def image_size(path: Path, exif: bool = True) -> tuple[int, int]:
    """(width, height) of what `decode` returns, from the header alone."""
    return read_header(path).size(exif)


def decode(path: Path, exif: bool = True) -> np.ndarray:
    """(H, W, 3) uint8 BGR, as a viewer displays it, or as it is stored if `exif` is false."""
    return decode_with(path, cv2.IMREAD_COLOR | (0 if exif else cv2.IMREAD_IGNORE_ORIENTATION))


def decode_with(path: Path, flags: int) -> np.ndarray:
    read_header(path)  # Refuses an oversized image before memory is spent on it.
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError(f"{path}: is truncated, damaged or not 8- or 16-bit. Copy it again or remove it.")
    return pixels


def is_image(name: str) -> bool:
    return not name.startswith(".") and name[name.rfind(".") :].lower() in SUFFIXES


def fold(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each visible folder with its file names. Links are followed, each folder once."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be listed ({error.strerror}).")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        yield Path(parent), names


def sift(listed: Iterable[tuple[Path, list[str]]]) -> tuple[list[Path], list[Path]]:
    """The images among what `walk` yields, and the pictures of other types. Both are sorted."""
    visible = sorted(parent / name for parent, names in listed for name in names if not name.startswith("."))
    unread = [path for path in visible if path.name.lower().endswith(_UNREAD_SUFFIXES)]
    return [path for path in visible if is_image(path.name)], unread


def list_images(folder: Path) -> list[Path]:
    """Every image at any depth, sorted."""
    images, unread = sift(walk(folder))
    if unread:
        logging.getLogger(__name__).warning("%d %s. The first is %s.", len(unread), UNREAD, unread[0])
    return images
