"""Finding picture files, and the one decoder with its rule for EXIF orientation."""

import logging
import os
import struct
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from cddmsl.common.errors import InputError
from cddmsl.datasets.headers import TIFF_STARTS, Header, header_of, tiff_pages
from cddmsl.datasets.ledger import copies_in
from cddmsl.datasets.pixels import as_bgr, pil_values

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here.

_COMMON = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}  # Annotation tools and other trainers open these.
SUFFIXES = _COMMON | {
    ".jfif",
    ".jpe",
    ".mpo",
    ".heic",
    ".heif",
    ".hif",
    ".avif",
    ".gif",
    ".jp2",
    ".ppm",
    ".pgm",
    ".pnm",
}
# fmt: off
_VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".asf", ".flv",
    ".3gp", ".3g2", ".ogv", ".mxf", ".vob", ".dav", ".ivf", ".y4m", ".h264", ".264", ".h265", ".hevc", ".mjpeg",
}
_UNREAD_SUFFIXES = {
    ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".raf", ".orf", ".rw2", ".pef", ".srw", ".x3f",
    ".3fr", ".iiq", ".gpr", ".raw", ".jxl", ".jxr", ".j2k", ".exr", ".psd", ".tga", ".pcx", ".pbm", ".pfm", ".svg",
    ".dcm", ".fits", ".seq", ".csq",
}
# fmt: on
UNREAD = "pictures are of a type that is not read; convert them to JPEG, PNG or TIFF"
MAX_PIXELS = 120_000_000  # 360 MB once decoded, and every loader process may hold one.
LARGE_PIXELS = 25_000_000  # From here on, memory matters more than speed.

# Files are recognised by content, because downloads are often misnamed.
_BY_OPENCV = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")
_STORED_VALUES = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_QUALITY_KEYS = {".jpg": cv2.IMWRITE_JPEG_QUALITY, ".jpeg": cv2.IMWRITE_JPEG_QUALITY, ".webp": cv2.IMWRITE_WEBP_QUALITY}
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # By orientation: the axis for `cv2.flip`, after any transposing.


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn the failures of the picture libraries into an `InputError`."""
    try:
        yield
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, RuntimeError, struct.error, cv2.error) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"{path}: cannot be opened ({reason}).") from None
        raise InputError(f"{path}: is empty, damaged or not an image. Copy it again or remove it.") from None


def _too_large(subject: Path | str) -> InputError:
    return InputError(f"{subject}: has more than {MAX_PIXELS:,} pixels. Cut it into tiles or scale it down.")


def require_size(subject: Path | str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(subject)


def open_image(file: Path | BinaryIO) -> ImageFile.ImageFile:
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=(*_BY_OPENCV, "GIF", "AVIF"))
    import pi_heif  # It would slow every command's start.

    pi_heif.register_heif_opener()
    return Image.open(file, formats=("HEIF",))


def read_header(path: Path) -> Header:
    if _suffix(path.name) in _UNREAD_SUFFIXES:  # Many raw files would pass for a TIFF of their small preview.
        raise InputError(f"{path}: such {UNREAD}.")
    with refusing_damage(path), path.open("rb") as file:
        page = next(tiff_pages(path), None) if file.peek().startswith(TIFF_STARTS) else None
        header = page or header_of(open_image(file))
    require_size(path, header.width, header.height)
    return header


def image_size(path: Path, exif: bool = True) -> tuple[int, int]:
    """(width, height) of what `decode` returns, from the header alone."""
    return read_header(path).size(exif)


def is_portable(path: Path, exif: bool = True) -> bool:
    """Whether other programs open the file, and show what `decode` returns."""
    header = read_header(path)
    plain = not (header.deep or header.transparent) and (exif or header.orientation == 1)
    return plain and is_common(path.name) and Image.registered_extensions()[_suffix(path.name)] == header.format


def decode(path: Path, exif: bool = True, page: Header | None = None) -> np.ndarray:
    """(H, W, 3) uint8 BGR, as a viewer displays it, or as it is stored if `exif` is false. `page` is for a TIFF."""
    header = page or read_header(path)  # Refuses an oversized image before memory is spent on it.
    with refusing_damage(path):
        pixels = _stored_pixels(path, header)
    if header.negative:
        np.invert(pixels, out=pixels)
    return turned(pixels, header.orientation if exif else 1)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation. `pixels` may be overwritten."""
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIPS[orientation], pixels) if orientation in _FLIPS else pixels


def _stored_pixels(path: Path, header: Header) -> np.ndarray:
    """OpenCV is the faster, and keeps deep colours. Pillow knows more file types and kinds of transparency."""
    if header.format in _BY_OPENCV and not header.transparent:
        return as_bgr(_by_opencv(path, header, _STORED_VALUES))
    if header.format == "PNG" or header.deep:
        values = _by_opencv(path, header, cv2.IMREAD_UNCHANGED)
        if values.shape[2:] == (4,):
            return as_bgr(values)
    with path.open("rb") as file, open_image(file) as image:  # Given a path, Pillow 11 garbles a turned TIFF.
        image.seek(header.page or image.tell())
        values = pil_values(image)
    del image  # Frees Pillow's copy.
    return as_bgr(values, rgb=True)


def _by_opencv(path: Path, header: Header, flags: int) -> np.ndarray:
    # `imdecode` holds the file and two copies of the pixels. But `imread` accepts a truncated JPEG, and on Windows
    # opens only ASCII names.
    plain_name = str(path).isascii() if os.name == "nt" else str(path).isprintable()
    if header.format != "JPEG" and header.width * header.height > LARGE_PIXELS and plain_name and not header.page:
        values = cv2.imread(str(path), None, flags)
    elif header.format == "TIFF":
        pages = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, None, (header.page, header.page + 1))[1]
        values = next(iter(pages), None)
    else:
        values = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if values is None or not values.size:
        raise InputError(f"{path}: is truncated, damaged or stored in a way that is not read. Copy or export it again.")
    return values


def decode_with(path: Path, flags: int) -> np.ndarray:
    """The file's own values, by OpenCV's `flags`."""
    with refusing_damage(path):
        return _by_opencv(path, read_header(path), flags)


def encode(pixels: np.ndarray, file: Path, quality: int = 95) -> None:
    """Write (H, W, 3) uint8 BGR as the type that the suffix names. Pillow would need a copy of the pixels."""
    suffix = file.suffix.lower()
    done, content = cv2.imencode(suffix, pixels, (_QUALITY_KEYS[suffix], quality) if suffix in _QUALITY_KEYS else ())
    if not done:
        raise OSError(f"the picture is too large for {suffix}")
    file.write_bytes(content.data)


def _suffix(name: str) -> str:
    """In lower case. A hidden file has none."""
    return "" if name.startswith(".") else name[name.rfind(".") :].lower()


def is_image(name: str) -> bool:
    return _suffix(name) in SUFFIXES


def is_common(name: str) -> bool:
    """Whether other programs open pictures of this type."""
    return _suffix(name) in _COMMON


def is_video(name: str) -> bool:
    return _suffix(name) in _VIDEO_SUFFIXES


def fold(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each visible folder with its file names. Links are followed, each folder once.

    Copies that `predict` and `stylize` wrote are left out, as `copies_in` describes.
    """

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be listed ({error.strerror}).")

    seen, root = set(), folder.resolve()
    copies = cache(lambda out: copies_in(out, root, lambda name: is_image(name) or is_video(name)))
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for out in filter(copies, (real, *real.parents)):
            inside = real.relative_to(out)
            names = [name for name in names if not _has_size(real / name, copies(out).get(inside / name))]
        yield Path(parent), names


def _has_size(file: Path, sizes: set[int] | None) -> bool:
    return sizes is not None and file.lstat().st_size in sizes


def sift(listed: Iterable[tuple[Path, list[str]]]) -> tuple[list[Path], list[Path]]:
    """The images among what `walk` yields, and the pictures of other types. Both are sorted."""
    visible = sorted(parent / name for parent, names in listed for name in names if not name.startswith("."))
    unread = [path for path in visible if _suffix(path.name) in _UNREAD_SUFFIXES]
    return [path for path in visible if is_image(path.name)], unread


def list_images(folder: Path) -> list[Path]:
    """Every image at any depth, sorted."""
    images, unread = sift(walk(folder))
    if unread:
        logging.getLogger(__name__).warning("%d %s. The first is %s.", len(unread), UNREAD, unread[0])
    return images


def list_videos(folder: Path) -> list[Path]:
    """Every video at any depth, sorted."""
    return sorted(parent / name for parent, names in walk(folder) for name in names if is_video(name))
