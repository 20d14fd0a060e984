"""What a picture file says about itself, without decoding it."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import Base as Tag
from PIL.Image import Exif
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2

from cddmsl.common.errors import InputError

MAX_PAGES = 10_000
TIFF_STARTS = tuple(PREFIXES)
_WHITE_IS_ZERO, _RGB = 0, 2
_BAND_AFTER_BAND = 2  # OpenCV would mix up such bands, unless they have 8 bits.
_PREVIEW_OR_MASK = 0b101
_ALPHA_KINDS = {1, 2}  # A band of kind 0 holds something else, such as infrared.


class Header(NamedTuple):
    """Stored size, and the EXIF orientation: 1 is upright, 2 to 4 keep the size, 5 to 8 swap its sides."""

    width: int
    height: int
    orientation: int
    format: str = ""  # As Pillow names it.
    deep: bool = False  # More than 8 bits.
    transparent: bool = False
    negative: bool = False  # Zero is white, which OpenCV ignores above 8 bits.
    page: int = 0  # In a TIFF, counting previews too.

    def size(self, exif: bool) -> tuple[int, int]:
        return (self.height, self.width) if exif and self.orientation >= 5 else (self.width, self.height)


def header_of(image: ImageFile) -> Header:
    kind = "JPEG" if image.format == "MPO" else str(image.format)
    deep = image.mode.startswith(("I", "F")) or (kind == "PNG" and ";16" in str(image.tile))
    return Header(*image.size, _orientation(image), kind, deep, image.has_transparency_data)


def _orientation(image: ImageFile) -> int:
    # `getexif` would decode a whole PNG, and would honour XMP tags, which most viewers ignore.
    tags = Exif()
    try:
        tags.load(image.info.get("exif") or b"")
        value = tags.get(Tag.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return 1  # Damaged metadata leaves the picture as it is stored.
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def tiff_pages(path: Path) -> Iterator[Header]:
    """Nothing for a file of another type. Previews and masks after the first page are left out.

    Only the tags are read, because Pillow refuses to open many scientific types that OpenCV decodes.
    """
    with path.open("rb") as file:
        start = file.read(16)
        if not start.startswith(TIFF_STARTS):
            return
        tags, seen = ImageFileDirectory_v2(start if start[2] == ord("+") else start[:8]), set[int]()
        while tags.next and tags.next not in seen:
            if (position := len(seen)) == MAX_PAGES:
                raise InputError(f"{path}: has more than {MAX_PAGES:,} pages. Split it.")
            seen.add(tags.next)
            file.seek(tags.next)
            tags.load(file)
            try:
                if not (position and tags.get(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK):
                    yield _page(path, position, tags)
            except (KeyError, TypeError) as error:
                raise ValueError("A tag is missing or has the wrong type.") from error


def _page(path: Path, position: int, tags: ImageFileDirectory_v2) -> Header:
    width, height = int(tags[Tag.ImageWidth]), int(tags[Tag.ImageLength])
    if tags.get(Tag.Orientation) in (5, 6, 7, 8):  # The decoders always apply a TIFF's orientation.
        width, height = height, width
    if (bands := tags.get(Tag.SamplesPerPixel, 1)) > 4:
        raise InputError(f"{path}: has {bands} bands. Export the one band or the three bands that show the objects.")
    deep, colours = max(tags.get(Tag.BitsPerSample, (1,))) > 8, tags.get(Tag.PhotometricInterpretation)
    if deep and bands > 1 and tags.get(Tag.PlanarConfiguration) == _BAND_AFTER_BAND:
        raise InputError(f"{path}: stores deep bands one after another. Export it interleaved by pixel, or as PNG.")
    unnamed = (2,) if bands == 4 and colours == _RGB else ()  # As OpenCV writes alpha.
    transparent = bool(_ALPHA_KINDS.intersection(tags.get(Tag.ExtraSamples, unnamed)))
    return Header(width, height, 1, "TIFF", deep, transparent, deep and colours == _WHITE_IS_ZERO, position)
