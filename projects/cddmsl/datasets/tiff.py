"""The pages of a TIFF file, from its tags. Pillow refuses to open many scientific types that OpenCV decodes."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2

from cddmsl.common.errors import InputError

MAX_PAGES = 10_000
_WHITE_IS_ZERO, _RGB = 0, 2
_BAND_AFTER_BAND = 2  # OpenCV would mix up such bands, unless they have 8 bits.
_PREVIEW_OR_MASK = 0b101
_ALPHA_KINDS = {1, 2}  # A band of kind 0 holds something else, such as infrared.


class Page(NamedTuple):
    """The size is the displayed one, because the decoders always apply a TIFF's orientation."""

    position: int  # In the file, counting previews too.
    width: int
    height: int
    deep: bool
    transparent: bool
    negative: bool  # Zero is white, which OpenCV ignores above 8 bits.


def pages(path: Path) -> Iterator[Page]:
    """Nothing for a file of another type. Previews and masks after the first page are left out."""
    with path.open("rb") as file:
        start = file.read(16)
        if not start.startswith(tuple(PREFIXES)):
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


def _page(path: Path, position: int, tags: ImageFileDirectory_v2) -> Page:
    width, height = int(tags[Tag.ImageWidth]), int(tags[Tag.ImageLength])
    if tags.get(Tag.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    if (bands := tags.get(Tag.SamplesPerPixel, 1)) > 4:
        raise InputError(f"{path}: has {bands} bands. Export the one band or the three bands that show the objects.")
    deep, colours = max(tags.get(Tag.BitsPerSample, (1,))) > 8, tags.get(Tag.PhotometricInterpretation)
    if deep and bands > 1 and tags.get(Tag.PlanarConfiguration) == _BAND_AFTER_BAND:
        raise InputError(f"{path}: stores deep bands one after another. Export it interleaved by pixel, or as PNG.")
    unnamed = (2,) if bands == 4 and colours == _RGB else ()  # As OpenCV writes alpha.
    transparent = bool(_ALPHA_KINDS.intersection(tags.get(Tag.ExtraSamples, unnamed)))
    return Page(position, width, height, deep, transparent, deep and colours == _WHITE_IS_ZERO)
