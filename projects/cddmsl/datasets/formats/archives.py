"""A zip file is unpacked into the cache once, and then read as a folder."""

import lzma
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile

from cddmsl.common.cache import CacheEntry
from cddmsl.common.errors import InputError

MAX_BYTES = 64 << 30
MAX_ENTRIES = 1_000_000
# Pictures hardly compress, so only a small archive may grow by more than this.
MAX_GROWTH, _SMALL_BYTES = 100, 256 << 20


def unpacked(path: Path) -> Path:
    """The folder with the content of a zip file. Any other path is returned as it is."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    try:
        with ZipFile(path) as archive:
            # Named by content, so that a new export never replaces the files under a running training.
            content = [(entry.filename, entry.CRC, entry.file_size) for entry in archive.infolist()]
            cache = CacheEntry("archives", path.name, content)
            return cache.folder(lambda folder: _extract(archive, path, folder / path.name)) / path.name
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be unpacked ({error}). Download it again, or unpack it yourself.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be unpacked into the cache ({error}). Unpack it yourself.") from None


def _extract(archive: ZipFile, path: Path, folder: Path) -> None:
    entries = archive.infolist()
    limit = min(MAX_BYTES, max(_SMALL_BYTES, MAX_GROWTH * path.stat().st_size))
    if len(entries) > MAX_ENTRIES or sum(entry.file_size for entry in entries) > limit:
        raise InputError(
            f"{path}: holds more than {MAX_ENTRIES:,} files or {limit >> 20:,} MB, which is the limit for this zip "
            "file. If you trust it, unpack it yourself and name the folder."
        )
    for entry in entries:
        name = PureWindowsPath(entry.filename)
        if name.anchor or ".." in name.parts:
            raise InputError(f"{path}: its entry {entry.filename!r} points outside the archive. Export it again.")
        entry.filename = entry.filename.replace("\\", "/")  # As some Windows programs write it.
    folder.mkdir(exist_ok=True)
    archive.extractall(folder, entries)
