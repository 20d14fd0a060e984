"""A folder whose subfolders are sets of one format: `train/` and `valid/`, or a folder that only wraps the set."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import DEFAULT, ordered, split_in

if TYPE_CHECKING:
    from cddmsl.datasets.formats import Format


class Nested:
    """A `Format`. A subfolder's own splits count; without any, its name gives its split."""

    def __init__(self, readers: "dict[Path, Format]") -> None:
        first = next(iter(readers.values()))
        self.NAME, self.OPTIONS, self._readers = first.NAME, ("split", *first.OPTIONS), readers

    def recognises(self, path: Path) -> bool:
        return any(folder.parent == path for folder in self._readers)

    def _splits(self, role: Role) -> Iterator[tuple[str, Path, str | None]]:
        """Each split's name, a subfolder that belongs to it, and its name in there."""
        for folder, reader in self._readers.items():
            for inner in reader.splits(folder, role) or (None,):
                yield inner or split_in(folder.name), folder, inner

    def splits(self, path: Path, role: Role) -> list[str]:
        names = list(dict.fromkeys(name for name, _, _ in self._splits(role)))
        if len(self._readers) > 1:
            names = ordered(names, role)
        return [] if names == [DEFAULT] else names

    def _parts(self, source: Source) -> "list[tuple[Format, Source]]":
        if parts := [
            (self._readers[folder], replace(source, path=folder, split=inner))
            for name, folder, inner in self._splits("train")
            if name == (source.split or DEFAULT)
        ]:
            return parts
        raise InputError(f"{source.path}: has no split {source.split!r}. It has {self.splits(source.path, 'train')}.")

    def pieces(self, source: Source) -> dict[str, Path]:
        return {
            f"{piece} of {part.path.name}": path
            for reader, part in self._parts(source)
            for piece, path in reader.pieces(part).items()
        }

    def images(self, source: Source) -> list[Path]:
        return sorted({image for reader, part in self._parts(source) for image in reader.images(part)})

    def read(self, source: Source, files: Files, found: Annotations) -> None:
        files.watch(source.path)
        parts = self._parts(source)
        for reader, part in parts:
            with found.noting(part.path):
                reader.read(part, files, found)
        found.split = source.split or " + ".join(part.path.name for _, part in parts)
        if len(set(found.images)) < len(found.images):
            raise InputError(f"{source.path}: several of its folders label the same images. Name one of them.")
