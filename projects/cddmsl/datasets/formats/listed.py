"""What all formats share whose label files name their images: finding the files, their splits and the images."""

import filecmp
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, child, head, holds, holds_images, subfolders
from cddmsl.datasets.formats.geometry import Box, scaled
from cddmsl.datasets.formats.places import find_image_folder, usual_folders
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import DEFAULT, ordered, split_in
from cddmsl.datasets.images import is_image, list_images, walk
from cddmsl.datasets.records import Kind

_SAMPLED_FILES = 10


class Shape(NamedTuple):
    name: str
    box: Box
    kind: Kind = Kind.OBJECT


class Entry(NamedTuple):
    """One image of a label file. `size` is the annotated (width, height), or zeros."""

    image: str
    shapes: list[Shape]
    size: tuple[float, float] = (0, 0)
    in_fractions: bool = False
    subset: str = ""


@dataclass(frozen=True)
class ListedFormat:
    """A `Format`.

    Attributes:
        signature: a pattern that the start of a label file matches.
        parse: the entries of one file.
        per_image: whether each image may have a file of its own, whose name then says nothing about the split.
        usual_name: a pattern for file names that are taken first, whatever they hold.
        subsets: the subsets inside a file, for a format that has them.
    """

    NAME: str
    suffix: str
    signature: bytes
    parse: Callable[[Path, Files, Annotations], Iterable[Entry]]
    per_image: bool = False
    usual_name: str | None = None
    subsets: Callable[[Path], Iterable[str]] = lambda file: ()
    OPTIONS: tuple[str, ...] = ("split", "images")

    def _matches(self, file: Path) -> bool:
        return bool(re.search(self.signature, head(file)))

    def _label_files(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path] if path.suffix.lower() == self.suffix and (self.usual_name or self._matches(path)) else []
        inner = [folder for name in ("annotations", "labels") if (folder := child(path, name)).is_dir()]
        groups = [holds(folder, self.suffix) for folder in (path, *(f for top in inner for f, _ in walk(top)))]
        if self.usual_name and (named := [f for g in groups for f in g if re.search(self.usual_name, f.name.lower())]):
            return named
        chosen: list[Path] = []
        for group in groups:
            if any(map(self._matches, islice(filter(head, group), _SAMPLED_FILES))):
                chosen += group if self.per_image else filter(self._matches, group)
        return chosen

    def _by_split(self, path: Path) -> dict[str, list[Path]]:
        splits: dict[str, list[Path]] = {}
        for file in self._label_files(path):
            place = file.parent if self.per_image and file != path else file
            for split in sorted({*map(split_in, self.subsets(file))}) or [split_in(str(place.relative_to(path)))]:
                splits.setdefault(split, []).append(file)
        return splits

    def _chosen(self, source: Source) -> list[Path]:
        splits = self._by_split(source.path)
        if source.split and source.split not in splits and source.path.exists():
            raise InputError(f"{source.path}: has no split {source.split!r}. It has {list(splits)}.")
        return splits.get(source.split or "") or next(iter(splits.values()))

    def recognises(self, path: Path) -> bool:
        return bool(self._label_files(path))

    def splits(self, path: Path, role: Role) -> list[str]:
        return [] if list(splits := self._by_split(path)) == [DEFAULT] else ordered(splits, role)

    def pieces(self, source: Source) -> dict[str, Path]:
        file = self._chosen(source)[0]
        folders = usual_folders(file, source.images)
        # Only reading the names can tell where the images are. They are surely absent if nothing else is near.
        near = [*subfolders(file.parent), *(f for f in subfolders(file.parent.parent) if f != file.parent)]
        if source.images or not ((near and file.exists()) or any(map(holds_images, folders))):
            return {"label file": file, "image folder": source.images or folders[0]}
        return {"label file": file}

    def images(self, source: Source) -> list[Path]:
        folders = usual_folders(self._chosen(source)[0], source.images)
        return list_images(next(filter(holds_images, folders), folders[0]))

    def _entries(
        self, chosen: list[Path], source: Source, files: Files, found: Annotations
    ) -> Iterator[tuple[Path, Entry]]:
        for file in chosen:
            for folder in file.parents[: len(file.parts) - len(source.path.parts)]:
                files.watch(folder)
            # A stray file among the labels of single images, unlike a damaged one, has no image.
            doubtful = self.per_image and head(file).strip() and not self._matches(file)
            if doubtful and not any(files.holds_image(f, file.stem) for f in usual_folders(file, source.images)):
                continue
            with found.noting(file):
                for entry in self.parse(file, files, found):
                    if not entry.subset or split_in(entry.subset) == (source.split or DEFAULT):
                        yield file, entry

    def read(self, source: Source, files: Files, found: Annotations) -> None:
        files.watch(source.path)
        chosen = self._chosen(source)
        if not self.per_image:
            # `predict` writes its COCO file in two places.
            copies = [files.watch(file) for file in chosen[1:] if filecmp.cmp(file, chosen[0], shallow=False)]
            files.opened += map(str, copies)
            chosen = [file for file in chosen if file not in copies]
        by_name = not (self.per_image or self.subsets(chosen[0]))
        found.split = " + ".join(file.name for file in chosen) if by_name else source.split or "all"
        groups: dict[tuple[Path, str], list[tuple[Path, Entry]]] = {}
        for file, entry in self._entries(chosen, source, files, found):
            groups.setdefault((file.parent if self.per_image else file, entry.subset), []).append((file, entry))
        added: dict[Path, tuple[Path, str, int | None]] = {}
        folders = set()
        for (labels, subset), entries in groups.items():
            with found.noting(labels):
                names = [entry.image for _, entry in entries]
                folder = find_image_folder(labels, names, source.images, files, found, subset)
                if self.per_image and (folder == labels or not source.split):  # Else another split may label them.
                    folders.add(folder)
                for file, entry in entries:
                    with found.noting(f"{file}, image {entry.image}"):
                        _add(entry, file, files.image(folder, entry.image, file), added, files, found)
        if not found.problems:
            for image in sorted({f for folder in folders for f in holds(folder, "") if is_image(f.name)} - set(added)):
                found.warn("images have no label file, and are left out", image)


def _add(entry: Entry, file: Path, image: Path, added: dict, files: Files, found: Annotations) -> None:
    if image not in added:
        added[image] = file, entry.image, found.add_image(image, files.header(image), entry.size)
    elif added[image][0] != file:
        raise InputError(f"{file}: labels {image}, as {added[image][0]} does. Name one file, or remove the other.")
    elif added[image][1] != entry.image:
        raise ValueError(f"{entry.image} and {added[image][1]} both lead to {image}")
    else:
        found.warn("images are listed twice; their boxes are merged", image)
    if (number := added[image][2]) is not None:
        size = entry.size if all(entry.size) else found.sizes[number]
        for name, box, kind in entry.shapes:
            if not name.strip():
                raise ValueError("a box has no class name")
            found.add_box(number, name.strip(), scaled(box, *size) if entry.in_fractions else box, kind)
