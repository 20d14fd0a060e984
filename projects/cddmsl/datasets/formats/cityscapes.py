"""Cityscapes and Foggy Cityscapes: an image split folder, with boxes derived from gtFine's instance maps."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.common.names import PRESETS
from cddmsl.datasets.formats.files import child
from cddmsl.datasets.formats.reader import Entry, Reader, Shape
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.formats.splits import ordered
from cddmsl.datasets.images import decode_with
from cddmsl.datasets.records import Kind

_CLASSES = dict(zip((24, 25, 26, 27, 28, 31, 32, 33), PRESETS["cityscapes"], strict=True))
_FIRST_OBJECT_ID, _LAST_INSTANCE_ID = 24, 33999
_UNSCORED = "caravans and trailers, which Cityscapes does not score"
_FRAME = re.compile(r"(?P<frame>.+)_leftImg8bit(_foggy_beta_(?P<beta>\d+\.\d+))?", re.IGNORECASE)


def _betas(frames: list[Path]) -> list[float]:
    """The fog densities among the frames."""
    matches = (_FRAME.fullmatch(frame.stem) for frame in frames)
    return sorted({float(match["beta"]) for match in matches if match and match["beta"]})


def _read_map(path: Path) -> Entry:
    """A shape for each id that stands for an object or a group. Those that Cityscapes does not score have no name."""
    from scipy.ndimage import find_objects

    ids = decode_with(path, cv2.IMREAD_UNCHANGED)
    if ids.ndim != 2 or ids.dtype != np.uint16:
        raise InputError(f"{path}: is not a 16-bit instance map. Use the file as it is published.")
    shapes = []
    for instance, span in enumerate(find_objects(ids, _LAST_INSTANCE_ID), 1):
        if span and instance >= _FIRST_OBJECT_ID:
            label, kind = (instance, Kind.CROWD) if instance < 1000 else (instance // 1000, Kind.OBJECT)
            # As in the paper's code, a box ends at the last pixel's index, not one past it.
            box = span[1].start, span[0].start, span[1].stop - 1, span[0].stop - 1
            shapes.append(Shape(_CLASSES.get(label, ""), box, kind))
    return Entry(path.name, shapes, (ids.shape[1], ids.shape[0]))


class Cityscapes(Reader):
    name = "Cityscapes"
    options = ("split", "beta", "images")

    def _image_root(self) -> Path:
        """The `leftImg8bit*` folder, from itself, a split, a city or the data set's root."""
        for folder in (self.path, *self.path.parents[:2]):
            if folder.name.lower().startswith("leftimg8bit") and not child(folder, "leftImg8bit").is_dir():
                return folder
        return child(self.path, "leftImg8bit")

    def recognises(self) -> bool:
        is_root = child(self.path, "leftImg8bit", "gtFine").is_dir()
        return is_root or (self.path.is_relative_to(self._image_root()) and not self.path.is_file())

    def splits(self, role: Role) -> list[str]:
        return [] if self._image_root() in self.path.parents else ordered(("train", "val"), role)

    @cached_property
    def pieces(self) -> dict[str, Path]:
        root = self._image_root()
        folder = self.path if root in self.path.parents else root / str(self.split)
        inner, images = folder.relative_to(root), self.source.images or folder
        if self.source.images and (images / inner).is_dir():
            images /= inner
        return {"image folder": images, "label folder": child(root.parent, "gtFine") / inner}

    def find_images(self) -> list[Path]:
        """The frames of the chosen fog density."""
        frames, beta = super().find_images(), self.source.beta
        if beta is None or beta == "all":
            return frames
        if beta not in (present := _betas(frames)):
            offer = f"Choose from {present}, or 'all'." if present else "It holds no foggy images."
            raise InputError(f"{self.path}: no image has beta={beta}. {offer}")
        chosen = [frame for frame in frames if _betas([frame]) == [beta]]
        self.found.leave_out("images at another beta", len(frames) - len(chosen))
        return chosen

    def read(self) -> None:
        folder, labels = self.pieces.values()
        frames, found = self.find_images(), self.found
        betas = " + ".join(map(str, _betas(frames)))
        found.split = f"{folder.name}, beta {betas}" if betas else folder.name
        found.declare(_CLASSES.values())

        maps: dict[Path, Path] = {}
        for frame in frames:
            with found.noting(frame):
                if not (match := _FRAME.fullmatch(frame.stem)):
                    raise ValueError("is not named like a Cityscapes frame, <city>_<sequence>_<frame>_leftImg8bit")
                expected = labels / frame.parent.relative_to(folder) / f"{match['frame']}_gtFine_instanceIds.png"
                if not (file := self.files.find(expected.parent, expected.name, (".png",))):
                    raise InputError(f"{expected}: is missing, but {frame.name} needs it. Unpack gtFine again.")
                maps[frame] = self.files.watch(file)

        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            # The fog densities of a frame share one map.
            decoded = {file: pool.submit(_read_map, file) for file in dict.fromkeys(maps.values())}
            for frame, file in maps.items():
                with found.noting(file):
                    entry = decoded[file].result()
                    scored = [shape for shape in entry.shapes if shape.name]
                    found.leave_out(_UNSCORED, len(entry.shapes) - len(scored))
                    self.add(Entry(entry.image, scored, entry.size), frame, file)
        finally:
            pool.shutdown(cancel_futures=True)
