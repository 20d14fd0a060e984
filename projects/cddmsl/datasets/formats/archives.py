"""A zip file is unpacked into the cache once, and then read as a folder."""

import hashlib
import lzma
import shutil
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from filelock import FileLock

from cddmsl.common.errors import InputError
from cddmsl.common.paths import cache_folder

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
            entries = archive.infolist()
            # Named by content, so that a new export never replaces the files under a running training.
            content = ascii([(entry.filename, entry.CRC, entry.file_size) for entry in entries])
            folder = cache_folder() / "archives" / hashlib.sha256(content.encode()).hexdigest()[:16] / path.name
            if not folder.is_dir():
                _refuse_unsafe(path, entries)
                folder.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(folder.parent / ".lock"):
                    if not folder.is_dir():
                        _extract(archive, folder)
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be unpacked ({error}). Download it again, or unpack it yourself.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be unpacked into {cache_folder()} ({error}). Unpack it yourself.") from None
    return folder


def _refuse_unsafe(path: Path, entries: list[ZipInfo]) -> None:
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


def _extract(archive: ZipFile, folder: Path) -> None:
    partial = folder.with_name(".partial")
    partial.mkdir(exist_ok=True)
    try:
        for entry in archive.infolist():
            entry.filename = entry.filename.replace("\\", "/")  # As some Windows programs write it.
            archive.extract(entry, partial)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
