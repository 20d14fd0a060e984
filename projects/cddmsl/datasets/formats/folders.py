"""Folders that have no label files of their own."""

from functools import cached_property
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.files import subfolders
from cddmsl.datasets.formats.reader import Reader
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import DEFAULT, ordered, role_of, split_in
from cddmsl.datasets.frames import frame_files
from cddmsl.datasets.images import list_videos
from cddmsl.datasets.video import has_frames


class ImageFolder(Reader):
    """Images and videos without labels, or one video."""

    name = "image folder"
    options = ()

    def recognises(self) -> bool:
        return not self.path.is_file() or has_frames(self.path)

    @cached_property
    def pieces(self) -> dict[str, Path]:
        return {"folder": self.path}

    def find_images(self) -> list[Path]:
        images = []
        for file in [self.path] if self.path.is_file() else self.list_images(self.path) + list_videos(self.path):
            with self.found.noting(file):
                images += frame_files(file, self.source.exif) if has_frames(self.files.watch(file)) else [file]
        return images

    def read(self) -> None:
        self.found.split = "all"
        for image in self.find_images():
            with self.found.noting(image):
                self.found.add_image(image, self.files.header(image))


class Nested(Reader):
    """Subfolders that are sets of one format and whose names give their splits, or one set that is only wrapped."""

    def __init__(self, source: Source, parts: list[Reader]) -> None:
        super().__init__(source, parts[0].files, parts[0].found)
        self.name, self.options, self._parts = parts[0].name, ("split", *parts[0].options), parts

    def _by_split(self, role: Role) -> dict[str, list[Reader]]:
        splits: dict[str, list[Reader]] = {}
        for part in self._parts:
            for split in part.splits(role) or [split_in(part.path.name)]:
                splits.setdefault(split, []).append(part)
        return splits

    def _chosen(self) -> list[Reader]:
        parts = self.in_split(self._by_split("train"))
        for part in parts:
            part.split = self.split if part.splits("train") else None
        return parts

    def splits(self, role: Role) -> list[str]:
        names = list(self._by_split(role))
        if names == [DEFAULT] and not self._parts[0].splits(role):
            return []
        return ordered(names, role) if len(self._parts) > 1 else names

    def require_training_labels(self) -> None:
        """If a training folder's labels are empty or absent, the test images must not take its place."""
        training = [folder for folder in subfolders(self._parts[0].path.parent) if role_of(folder.name) == "train"]
        if training and role_of(self.split or "") in ("val", "test"):
            raise InputError(f"{training[0]}: has no labels that can be read. Export them again, or name another set.")

    @cached_property
    def pieces(self) -> dict[str, Path]:
        parts = self._chosen()
        return {f"{piece} of {part.path.name}": path for part in parts for piece, path in part.pieces.items()}

    def find_images(self) -> list[Path]:
        return sorted({image for part in self._chosen() for image in part.find_images()})

    def read(self) -> None:
        self.files.watch(self.path)
        for part in (parts := self._chosen()):
            with self.found.noting(part.path):
                part.read()
        self.found.split = self.split or " + ".join(part.path.name for part in parts)
        if len(set(self.found.images)) < len(self.found.images):
            raise InputError(f"{self.path}: several of its folders label the same images. Name one of them.")
