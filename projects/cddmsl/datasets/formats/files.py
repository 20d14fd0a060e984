"""How readers find and open files. Everything they look at is noted, so that the cache can notice a change."""

import codecs
import mmap
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml import DefusedXmlException, ElementTree

from cddmsl.common.cache import file_stamp
from cddmsl.common.errors import InputError
from cddmsl.datasets.images import SUFFIXES, Header, fold, is_image, read_header, walk
from cddmsl.datasets.ledger import LEDGER

MAX_JSON_BYTES = 2 << 30
MAX_TEXT_BYTES = 64 << 20
_HEAD_BYTES = 1 << 16
_UPLOADED = re.compile(r"[0-9a-f]{8}(?:-|__)(.+)")  # Label Studio puts a prefix before the name of an uploaded file.


def child(folder: Path, *names: str) -> Path:
    """The first of `names` that the folder holds, in any letter case; else the first name."""
    entries = {entry.lower(): entry for entry in _names(folder)}
    return folder / next((entries[name.lower()] for name in names if name.lower() in entries), names[0])


def holds(folder: Path, suffix: str) -> list[Path]:
    """The folder's own visible files with that suffix, in any letter case."""
    return [folder / name for name in _names(folder) if name.lower().endswith(suffix)]


def holds_images(folder: Path) -> bool:
    return any(map(is_image, _names(folder)))


def _names(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (far faster on 100,000 entries)
    return sorted(name for name in names if not name.startswith("."))


def subfolders(folder: Path) -> list[Path]:
    """The visible ones, sorted. What `predict` wrote counts only where it is all that the folder holds."""
    _, folders, names = next(os.walk(folder), ("", [], []))
    visible = [folder / name for name in sorted(folders) if not name.startswith(".") and name != "__MACOSX"]
    alone = len(visible) == 1 and all(name.startswith(".") for name in names)
    return [sub for sub in visible if alone or not os.path.lexists(sub / LEDGER)]


def head(file: Path) -> bytes:
    """The first bytes, by which a format is recognised. Empty for what is not a file."""
    if not file.is_file():
        return b""
    with file.open("rb") as opened:
        return opened.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)


def number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be a number, not {str(value or '').strip()[:40]!r}") from None


class Files:
    def __init__(self) -> None:
        self.stamps: dict[str, int] = {}
        self.opened: list[str] = []
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def watch(self, path: Path) -> Path:
        self.stamps.setdefault(str(path), file_stamp(path))
        return path

    def header(self, image: Path) -> Header:
        return read_header(self.watch(image))

    def stems_below(self, folder: Path, suffix: str) -> list[str]:
        """The relative paths of the files with that suffix at any depth, without the suffix."""
        found = [file for parent, _ in walk(folder) for file in holds(self.watch(parent), suffix)]
        return [file.relative_to(folder).with_suffix("").as_posix() for file in found]

    def listing(self, folder: Path) -> dict[str, list[str]]:
        """The names in a folder, by folded stem."""
        if folder not in self._listings:
            stems: dict[str, list[str]] = {}
            for name in _names(self.watch(folder)):
                stems.setdefault(fold(name.rsplit(".", 1)[0]), []).append(name)
            self._listings[folder] = stems
        return self._listings[folder]

    def find(self, folder: Path, name: str, suffixes: Collection[str] = SUFFIXES) -> Path | None:
        """The file of that name, or else the one with its stem and one of `suffixes`, in any letter case."""
        stem, dot, suffix = name.rpartition(".")
        if (dot + suffix).lower() in suffixes and name in self.listing(folder).get(fold(stem), ()):
            return folder / name  # The usual case, and the quickest.
        parts = Path(name.strip().replace("\\", "/")).parts or ("",)
        # A name may carry the folders of the machine on which it was labelled.
        parents = (folder.joinpath(*parts[start:-1]) for start in range(len(parts) - 1))
        parent = next((parent for parent in parents if self.listing(parent)), folder)
        found = self._find(parent, parts[-1], suffixes)
        if found or suffixes != SUFFIXES or not (upload := _UPLOADED.fullmatch(parts[-1])):
            return found
        return self._find(parent, upload[1], suffixes) or self._find(parent, upload[1].replace("_", " "), suffixes)

    def _find(self, folder: Path, name: str, suffixes: Collection[str]) -> Path | None:
        written, listing = folder / name, self.listing(folder)
        suffix = written.suffix.lower()
        if suffix in suffixes and name in listing.get(fold(written.stem), ()):
            return written  # Not `a.png.jpg`, which has this name as its stem.
        for stem in (name, written.stem) if suffix in SUFFIXES or suffix in suffixes else (name,):
            names = [n for n in listing.get(fold(stem), ()) if n[n.rfind(".") :].lower() in suffixes]
            names = [n for n in names if fold(n) == fold(name)] or [n for n in names if n.startswith(stem)] or names
            if len(names) > 1:
                raise InputError(f"{written}: could be {' or '.join(names)}. Keep only one of them.")
            if names:
                return folder / names[0]
        return None

    def image(self, folder: Path, name: str, listed_in: Path) -> Path:
        if found := self.find(folder, name):
            return found
        raise InputError(f"{folder / name}: is missing, but {listed_in} names it. Add the image or remove the entry.")

    def holds_image(self, folder: Path, name: str) -> bool:
        try:
            return self.find(folder, name) is not None
        except InputError:
            return True  # Twice over, which is reported when the image is read.
        except OSError:
            return False

    def limited(self, path: Path, limit: int) -> Path:
        if self.watch(path).stat().st_size > limit:
            raise InputError(f"{path}: is over the limit of {limit >> 20:,} MB for such a file. Split it.")
        self.opened.append(str(path))
        return path

    def text(self, path: Path, limit: int = MAX_TEXT_BYTES) -> str:
        try:
            return self.limited(path, limit).read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise InputError(f"{path}: is not UTF-8 text. Save it with the UTF-8 encoding.") from None

    def lines(self, path: Path) -> list[str]:
        """Trimmed, without the blank ones."""
        return [line for line in map(str.strip, self.text(path).splitlines()) if line]

    def xml(self, path: Path, limit: int) -> Element:
        try:
            return ElementTree.fromstring(self.limited(path, limit).read_bytes().lstrip())
        except DefusedXmlException:
            raise InputError(f"{path}: declares XML entities, which are not read. Remove its DOCTYPE.") from None
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path}: is not valid XML ({error}). Correct it, and save it as UTF-8.") from None

    def json(self, path: Path, shape: Any) -> Any:
        """Decode only the fields of `shape`. The file is mapped, so the rest of it takes no memory of ours."""
        with self.limited(path, MAX_JSON_BYTES).open("rb") as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b"")
        try:
            return msgspec.json.decode(data[3:] if data[:3] == codecs.BOM_UTF8 else data, type=shape, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: is not a box file in a known format: {error}.") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"{path}: is not valid UTF-8 JSON: {error}. Export or download it again.") from None
        except RecursionError:
            raise InputError(f"{path}: is nested too deeply to be a label file.") from None
        except MemoryError:
            raise InputError(f"{path}: has more entries than fit in memory. Split it.") from None
