"""What the readers of all formats share: choosing the split, finding the images and adding their boxes."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.geometry import Box, scaled
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import DEFAULT
from cddmsl.datasets.images import UNREAD, sift, walk
from cddmsl.datasets.records import Kind

Part = TypeVar("Part")


class Shape(msgspec.Struct, gc=False):
    """A label without a box, such as a tag, has None."""

    name: str
    box: Box | None
    kind: Kind = Kind.OBJECT


class Entry(msgspec.Struct):
    """One image of a label file, under the name that the file gives it. `size` is its annotated (width, height)."""

    image: str
    shapes: list[Shape]
    size: tuple[float, float] = (0, 0)
    in_fractions: bool = False
    subset: str = ""


class Reader:
    """One set in one format. It opens files through `files`, and puts what it reads into `found`.

    Attributes:
        options: those that the format takes beyond `exif`, `source`, `only` and `without`.
        split: one of `splits`, which is set before `pieces`, `images` or `read` is used.
        added: for each image so far, its label file, its name in there, and its number in `found`.
    """

    name: str
    options: tuple[str, ...] = ("split", "images")
    split: str | None = None

    def __init__(self, source: Source, files: Files, found: Annotations) -> None:
        self.source, self.path, self.files, self.found = source, source.path, files, found
        self.added: dict[Path, tuple[Path, str, int | None]] = {}

    def at(self, path: Path) -> "Reader":
        """A reader of the same format and options for another path."""
        return type(self)(replace(self.source, path=path), self.files, self.found)

    def recognises(self) -> bool:
        """Cheap. A path that does not exist is judged by its name, so that a message can say what belongs there."""
        raise NotImplementedError

    def separate_sets(self) -> list["Reader"]:
        return [self]

    def splits(self, role: Role) -> list[str]:
        """The role's default first. Empty if the path is itself one split."""
        return []

    @cached_property
    def pieces(self) -> dict[str, Path]:
        """What must exist, by description. Those of labels start with "label"."""
        raise NotImplementedError

    def find_images(self) -> list[Path]:
        """The split's images, without opening a label file."""
        return self.list_images(self.pieces["image folder"])

    def read(self) -> None:
        """Fill `found`, going on after any problem that concerns only one file or entry."""
        raise NotImplementedError

    def images(self) -> list[Path]:
        """As `find_images`, but its problems are raised and its warnings are logged."""
        images = self.find_images()
        if self.found.problems:
            raise InputError(*self.found.problems)
        for warning, files in self.found.warnings.items():
            logging.getLogger(__name__).warning("%d %s. The first is %s.", len(files), warning, files[0])
        return images

    def in_split(self, parts: Mapping[str, Part]) -> Part:
        if (self.split or DEFAULT) not in parts:
            raise InputError(f"{self.path}: has no split {self.split!r}. It has {list(parts)}.")
        return parts[self.split or DEFAULT]

    def list_images(self, folder: Path) -> list[Path]:
        """Every image at any depth, sorted."""
        images, unread = sift((self.files.watch(parent), names) for parent, names in walk(folder))
        self.found.warn(UNREAD, *unread)
        return images

    def named_images(self, folder: Path, names: Iterable[str], listed_in: Path) -> dict[str, Path]:
        """The image for each name. One that is missing is noted as a problem."""
        images = {}
        for name in names:
            with self.found.noting(listed_in):
                images[name] = self.files.image(folder, name, listed_in)
        return images

    def add(self, entry: Entry, image: Path, label_file: Path) -> None:
        if image not in self.added:
            number = self.found.add_image(image, self.files.header(image), entry.size)
            self.added[image] = label_file, entry.image, number
        else:
            first_file, first_name, number = self.added[image]
            if first_file != label_file:
                raise InputError(f"{label_file}: labels {image}, as {first_file} does. Keep or name only one.")
            if first_name != entry.image:
                raise ValueError(f"{entry.image} and {first_name} both lead to {image}")
            self.found.warn("images are listed twice; their boxes are merged", image)
        if number is None:
            return
        size = entry.size if all(entry.size) else self.found.sizes[number]
        for shape in entry.shapes:
            if (box := shape.box) is None:
                self.found.leave_out("labels without a box, such as tags, points and lines")
            else:
                self.found.add_box(number, shape.name, scaled(box, *size) if entry.in_fractions else box, shape.kind)

    def warn_of_unlabelled(self, images: Iterable[Path], lacking: str) -> None:
        """After a problem, the labels that seem to be lacking may only be unreadable."""
        if not self.found.problems:
            self.found.warn(f"images have no {lacking}, and are left out", *sorted(set(images) - set(self.added)))
