"""One module per annotation format, each with the members of `Format`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from cddmsl.datasets.formats import bdd, cityscapes, coco, folder, voc, yolo
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, holds
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.errors import InputError


class Format(Protocol):
    NAME: str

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
FORMATS: tuple[Format, ...] = (yolo, voc, cityscapes, bdd, coco, folder)


def locate(spec: Mapping, role: Role, labelled: bool = True) -> tuple[Format, Source]:
    """Recognise the format, and settle the split."""
    source = Source.from_spec(spec)
    candidates = FORMATS
    # BDD100k and COCO are told apart by looking into their JSON files.
    if not labelled and source.path.suffix.lower() == ".json":
        raise InputError(f"{source.path}: labels of an unlabelled domain are never opened. Name its image folder.")
    if not labelled and holds(source.path, ".json"):
        candidates = (yolo, voc, cityscapes, folder)
    reader = next((candidate for candidate in candidates if candidate.recognises(source.path)), None)
    if reader is None:
        raise InputError(
            f"{source.path}: is not a set. Name a COCO or BDD100k JSON file, a VOC folder or split list, "
            "a YOLO data.yaml, a Cityscapes split folder or a folder of images."
        )
    given = [name for name in ("split", "beta", "timeofday", "images") if getattr(source, name) is not None]
    if source.path.exists() and (foreign := [name for name in given if name not in reader.OPTIONS]):
        raise InputError(f"{source.path}: is read as {reader.NAME}, which has no option {foreign[0]!r}. Remove it.")
    return reader, replace(source, split=source.split or next(iter(reader.splits(source.path, role)), None))
