"""Formats whose label files are recognised by their content, and name their images."""

import filecmp
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from cddmsl.datasets.formats.files import child, head, holds, holds_images, subfolders
from cddmsl.datasets.formats.places import find_image_folder, usual_folders
from cddmsl.datasets.formats.reader import Entry, Reader
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.formats.splits import DEFAULT, ordered, role_of, split_in
from cddmsl.datasets.images import is_image, walk

_SAMPLED_FILES = 10


class Listed(Reader):
    """A format gives its attributes and `parse`. This class finds the label files, their splits and their images.

    Attributes:
        signature: a pattern that the start of a label file matches.
        per_image: whether each image may have a file of its own, whose name then says nothing about the split.
        usual_name: a pattern for file names that are taken first, whatever they hold.
    """

    suffix: str
    signature: bytes
    per_image = False
    usual_name = ""

    def parse(self, file: Path) -> Iterable[Entry]:
        raise NotImplementedError

    def subsets(self, file: Path) -> set[str]:
        """The subsets inside a file, for a format that has them."""
        return set()

    def _matches(self, file: Path) -> bool:
        return bool(re.search(self.signature, head(file)))

    def _has_usual_name(self, file: Path) -> bool:
        return bool(self.usual_name and re.search(self.usual_name, file.name.lower()))

    @cached_property
    def _label_files(self) -> list[Path]:
        if not (path := self.path).is_dir():
            return [path] if path.suffix.lower() == self.suffix and (self.usual_name or self._matches(path)) else []
        tops = [folder for name in ("annotations", "labels") if (folder := child(path, name)).is_dir()]
        folders = [path, *(folder for top in tops for folder, _ in walk(top))]
        groups = [holds(self.files.watch(folder), self.suffix) for folder in folders]
        if named := [file for group in groups for file in group if self._has_usual_name(file)]:
            return named
        chosen: list[Path] = []
        for group in groups:
            if any(map(self._matches, islice(filter(head, group), _SAMPLED_FILES))):
                # A split's file that was left empty must be refused, or another split would take its place.
                chosen += (f for f in group if self.per_image or self._matches(f) or (role_of(f.name) and not head(f)))
        return chosen

    @cached_property
    def _by_split(self) -> dict[str, list[Path]]:
        splits: dict[str, list[Path]] = {}
        for file in self._label_files:
            place = file.parent if self.per_image and file != self.path else file
            for split in sorted({*map(split_in, self.subsets(file) or [str(place.relative_to(self.path))])}):
                splits.setdefault(split, []).append(file)
        return splits

    def _chosen(self) -> list[Path]:
        return self.in_split(self._by_split) if self.path.exists() else [self.path]

    def recognises(self) -> bool:
        return bool(self._label_files)

    def separate_sets(self) -> list[Reader]:
        """Loose label files do not make a folder one set if its subfolders are sets too."""
        if self.per_image or any(file.parent != self.path or self._has_usual_name(file) for file in self._label_files):
            return [self]
        inner = [reader for reader in map(self.at, subfolders(self.path)) if reader.recognises()]
        return [*inner, *map(self.at, self._label_files)] if inner else [self]

    def splits(self, role: Role) -> list[str]:
        return [] if list(self._by_split) == [DEFAULT] else ordered(self._by_split, role)

    def _likeliest_folder(self) -> Path:
        folders = usual_folders(self._chosen()[0], self.source.images)
        return next(filter(holds_images, folders), folders[0])

    @cached_property
    def pieces(self) -> dict[str, Path]:
        file, folder = self._chosen()[0], self.source.images or self._likeliest_folder()
        # Only reading the names can tell where the images are. They are surely absent if nothing else is near.
        beside = file.exists() and set(subfolders(file.parent.parent)) - {file.parent}
        if (beside or subfolders(file.parent)) and not self.source.images:
            return {"label file": file}
        return {"label file": file, "image folder": folder}

    def find_images(self) -> list[Path]:
        return self.list_images(self._likeliest_folder())

    def _entries(self, file: Path) -> Iterator[Entry]:
        # A stray file among the labels of single images, unlike a damaged one, has no image.
        doubtful = self.per_image and head(file).strip() and not self._matches(file)
        if doubtful and not any(self.files.holds_image(f, file.stem) for f in usual_folders(file, self.source.images)):
            return
        with self.found.noting(file):
            for entry in self.parse(file):
                if not entry.subset or split_in(entry.subset) == (self.split or DEFAULT):
                    yield entry

    def read(self) -> None:
        chosen, files, found = self._chosen(), self.files, self.found
        if not self.per_image:
            # `predict` writes its COCO file in two places.
            copies = [files.watch(file) for file in chosen[1:] if filecmp.cmp(file, chosen[0], shallow=False)]
            files.opened += map(str, copies)
            chosen = [file for file in chosen if file not in copies]
        by_name = not (self.per_image or self.subsets(chosen[0]))
        found.split = " + ".join(file.name for file in chosen) if by_name else self.split or "all"
        groups: dict[tuple[Path, str], list[tuple[Path, Entry]]] = {}
        for file in chosen:
            for entry in self._entries(file):
                groups.setdefault((file.parent if self.per_image else file, entry.subset), []).append((file, entry))
        present: list[Path] = []
        for (labels, subset), entries in groups.items():
            with found.noting(labels):
                folder = find_image_folder(self, labels, [entry.image for _, entry in entries], subset)
                if self.per_image and (folder == labels or not self.split):  # Else another split may label them.
                    present += [file for file in holds(folder, "") if is_image(file.name)]
                for file, entry in entries:
                    with found.noting(f"{file}, image {entry.image}"):
                        self.add(entry, files.image(folder, entry.image, file), file)
        self.warn_of_unlabelled(present, "label file")
