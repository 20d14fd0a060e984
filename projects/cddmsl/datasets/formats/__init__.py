"""The annotation formats, each a module or an object with the members of `Format`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats import bdd, cityscapes, coco, cvat, darknet, folder, label_studio, simple, voc, yolo
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.archives import unpacked
from cddmsl.datasets.formats.files import Files, holds, subfolders
from cddmsl.datasets.formats.nested import Nested
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import own_spelling


class Format(Protocol):
    @property
    def NAME(self) -> str: ...

    @property
    def OPTIONS(self) -> tuple[str, ...]:
        """The options that it takes beyond `exif`, `source`, `only` and `without`."""

    def recognises(self, path: Path) -> bool:
        """Cheap. A path that does not exist is judged by its name, so that a message can say what belongs there."""

    def splits(self, path: Path, role: Role) -> list[str]:
        """The splits under `path`, the role's default first; empty if `path` is itself one split."""

    def pieces(self, source: Source) -> dict[str, Path]:
        """What must exist, by description. Those of labels start with "label"."""

    def images(self, source: Source) -> list[Path]:
        """The images, without opening a label."""

    def read(self, source: Source, files: Files, found: Annotations) -> None:
        """Fill `found`, going on after any problem that concerns only one file or entry."""


# The first that recognises a path reads it.
FORMATS: tuple[Format, ...] = (
    *(yolo, cvat.XML, darknet.KERAS, voc, cityscapes),
    *(label_studio.JSON, simple.LABELME, simple.CREATEML, simple.FIFTYONE, cvat.DATUMARO, bdd, coco.JSON),
    *(darknet.DARKNET, simple.CSV),
)
_DEPTH = 3  # As in export/labels/train.


def _labelled_reader(path: Path, depth: int = _DEPTH) -> Format | None:
    if reader := next((candidate for candidate in FORMATS if candidate.recognises(path)), None):
        return reader
    inner = {sub: reader for sub in subfolders(path) if depth and (reader := _labelled_reader(sub, depth - 1))}
    # Subfolders with splits of their own are separate sets, and one of them may be meant for testing.
    if len(inner) > 1 and any(reader.splits(sub, "train") for sub, reader in inner.items()):
        return None
    return Nested(inner) if len({reader.NAME for reader in inner.values()}) == 1 else None


def _unlabelled_reader(source: Source) -> Format | None:
    """Most formats are told apart by looking into their label files. Their folders count as folders of images."""
    if source.path.suffix.lower() == ".json":
        raise InputError(f"{source.path}: labels of an unlabelled domain are never opened. Name its image folder.")
    if source.split or source.images:
        return _labelled_reader(source.path)
    candidates: tuple[Format, ...] = (yolo, voc, cityscapes, *(() if holds(source.path, ".json") else (bdd,)))
    return next((candidate for candidate in candidates if candidate.recognises(source.path)), None)


def locate(spec: Mapping, role: Role, labelled: bool = True) -> tuple[Format, Source]:
    """Recognise the format, and settle the split. The source's path is a zip file's folder in the cache."""
    source = Source.from_spec(spec)
    path = source.path.parent if source.path.name.lower() in (*darknet.CLASS_LISTS, "obj.data") else source.path
    source = replace(source, path=unpacked(path), images=source.images and unpacked(source.images))
    reader = _labelled_reader(source.path) if labelled else _unlabelled_reader(source)
    if reader is None and not folder.recognises(source.path):
        raise InputError(
            f"{source.path}: is not a set in a known format. Name the folder or zip file that your labelling tool "
            "exported, its label file, or a folder of images or videos. docs/data.md lists the formats."
        )
    reader = reader or folder
    given = [name for name in ("split", "beta", "timeofday", "images") if getattr(source, name) is not None]
    if source.path.exists() and (foreign := [name for name in given if name not in reader.OPTIONS]):
        raise InputError(f"{source.path}: is read as {reader.NAME}, which has no option {foreign[0]!r}. Remove it.")
    splits = reader.splits(source.path, role)
    return reader, replace(
        source, split=own_spelling(source.split, splits) if source.split else next(iter(splits), None)
    )
