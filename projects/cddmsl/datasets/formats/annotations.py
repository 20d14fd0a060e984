"""What a reader found, before it is matched to a class list."""

import csv
import struct
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.geometry import reframed, same_shape
from cddmsl.datasets.images import Header
from cddmsl.datasets.records import Kind

Parsed = TypeVar("Parsed")
# Boxes are packed as they arrive: BDD100k's 1.3 million take 53 MB.
_ROW = struct.Struct("<4dIIB")
_ROW_TYPE = np.dtype([("box", "<f8", 4), ("image", "<u4"), ("label", "<u4"), ("kind", "u1")])
_MAX_COORDINATE = 1e7
MAX_PROBLEMS = 100_000
FITS_STORED_PIXELS = "turned photos were labelled on their stored pixels; their boxes are turned with them"
_OTHER_SHAPE = "images do not have the shape that their labels state, and are left out"
_RESIZED = "images were resized after labelling; their boxes are scaled to fit"
_OVERHANG = 1.1  # Boxes may end a little past their image.
_RARE_SHARE = 0.05  # Clipart1k has one such image in 500.


class Annotations(msgspec.Struct):
    """The images and boxes of one split, in the form in which they are cached.

    Attributes:
        classes: each declared or used name, and its label in `boxes()`.
        has_class_list: whether the files declare their classes. If not, a name is only what was typed for a box.
        left_out: a count for each reason.
        warnings: the files concerned, for each kind of warning.
        label_files: those that the reader opened.
        drawn_on: by image, the annotated size, the EXIF orientation, and whether the size fits the stored pixels
            (True), the displayed picture (False) or both (None). `finish` uses it up.
    """

    exif: bool
    split: str = ""
    classes: dict[str, int] = {}
    has_class_list: bool = False
    images: list[str] = []
    sizes: list[tuple[int, int]] = []
    rows: bytearray = bytearray()
    left_out: dict[str, int] = {}
    warnings: dict[str, list[str]] = {}
    problems: list[str] = []
    label_files: list[str] = []
    drawn_on: dict[int, tuple[tuple[float, float], int, bool | None]] = {}

    def declare(self, names: Iterable[str]) -> None:
        """Add the names of the set's class list."""
        for name in names:
            self.has_class_list = True
            self._label(name)

    def _label(self, name: str) -> int:
        # macOS stores an accent as a character of its own.
        return self.classes.setdefault(unicodedata.normalize("NFC", name.strip()), len(self.classes))

    def add_image(self, path: Path, header: Header, annotated: tuple[float, float] = (0, 0)) -> int | None:
        """Return the number by which `add_box` knows the image, or None if its boxes cannot be made to fit it."""
        size = header.size(self.exif)
        if all(annotated) and (annotated != size or header.orientation != 1):
            stored, displayed = (same_shape(annotated, header.size(exif)) for exif in (False, True))
            if annotated in (header.size(False), header.size(True)):  # An almost square photo has both shapes.
                stored, displayed = (annotated == header.size(exif) for exif in (False, True))
            described = f"{path} (is {size[0]}x{size[1]}, annotated as {annotated[0]:g}x{annotated[1]:g})"
            if not (stored or displayed):
                self.warn(_OTHER_SHAPE, described)
                return None
            if sorted(annotated) != sorted(size):
                self.warn(_RESIZED, described)
            self.drawn_on[len(self.images)] = annotated, header.orientation, None if stored == displayed else stored
        elif header.orientation != 1:
            self._assume(path, stored=not self.exif)
        self.images.append(str(path))
        self.sizes.append(size)
        return len(self.images) - 1

    def _assume(self, path: Path | str, stored: bool) -> None:
        frame = "stored pixels" if stored else "displayed picture (exif=False for the stored pixels)"
        self.warn(f"images have an EXIF orientation; their boxes are taken to fit the {frame}", path)

    def finish(self) -> None:
        """Sort the boxes by image, and bring them into the frame in which their image is decoded."""
        odd = self.warnings.get(_OTHER_SHAPE, [])
        if len(odd) > max(1, _RARE_SHARE * len(self.images)) or (odd and len(self.images) < 2):
            self.problems += [
                f"{image}: was cropped, stretched or turned after labelling, so its boxes do not fit. "
                "Use the image that was labelled, or correct the size and the boxes in its labels."
                for image in self.warnings.pop(_OTHER_SHAPE)
            ]
        rows = self.boxes()
        if (rows["image"][1:] < rows["image"][:-1]).any():
            rows[:] = rows[np.argsort(rows["image"], kind="stable")]
        own = self.spans(rows["image"])
        ends = {image: rows["box"][own[image], 2:].max(axis=0, initial=0) / _OVERHANG for image in self.drawn_on}
        # Some tools state the size from the file's header, but show the turned photo.
        beyond = [self.images[image] for image, end in ends.items() if (end > self.drawn_on[image][0]).any()]
        if beyond and all((end <= self.sizes[image]).all() for image, end in ends.items()):
            self.warn("images have boxes past their annotated size, so the set's sizes are ignored", *beyond)
            self.warnings.pop(_RESIZED, None)
            self.drawn_on = {}
        # A photo that is upside down has one size in both frames, so the set's other photos decide.
        usually_stored = not self.exif or {fits for _, _, fits in self.drawn_on.values()} - {None} == {True}
        for image, (annotated, orientation, fits) in self.drawn_on.items():
            stored, turn = usually_stored if fits is None else fits, 1
            if orientation != 1 and stored and self.exif:
                turn = orientation
                self.warn(FITS_STORED_PIXELS, self.images[image])
            elif not stored and not self.exif:
                turn = {6: 8, 8: 6}.get(orientation, orientation)  # The others undo themselves.
            elif orientation != 1 and fits is None:
                self._assume(self.images[image], stored)
            rows["box"][own[image]] = reframed(rows["box"][own[image]], annotated, turn, self.sizes[image])
        self.drawn_on = {}

    def add_box(self, image: int, name: str, box: Sequence[float], kind: Kind) -> None:
        """`box` is continuous `x1 y1 x2 y2`, in the annotated size if the image was added with one."""
        x1, y1, x2, y2 = box
        if not abs(x1) + abs(y1) + abs(x2) + abs(y2) < _MAX_COORDINATE:
            raise ValueError(f"the {name} box {list(box)} is not in pixels")
        if not name.strip():
            raise ValueError("a box has no class name")
        label = self.classes[name] if name in self.classes else self._label(name)
        if x2 > x1 and y2 > y1:
            self.rows += _ROW.pack(x1, y1, x2, y2, image, label, kind)
        else:
            self.leave_out("boxes without area")
            if x2 < x1 or y2 < y1:
                self.warn("boxes end before they start, and are left out", self.images[image])

    def boxes(self) -> np.ndarray:
        """One row a box, with the fields `box`, `image`, `label` and `kind`."""
        return np.frombuffer(self.rows, _ROW_TYPE)

    def spans(self, images: np.ndarray) -> list[slice]:
        """Where each image's boxes lie, given the sorted image numbers of all boxes."""
        starts = np.searchsorted(images, np.arange(len(self.images) + 1)).tolist()
        return list(map(slice, starts, starts[1:]))

    def leave_out(self, reason: str, count: int = 1) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def warn(self, warning: str, *subjects: Path | str) -> None:
        if subjects:
            self.warnings.setdefault(warning, []).extend(map(str, subjects))

    def parsed(
        self, items: Iterable, parse: Callable[[Any], Parsed | None], place: Callable[[int], str]
    ) -> Iterator[Parsed]:
        """The results of the items that give one. `place` describes the position of an item that fails."""
        for position, item in enumerate(items):
            try:
                if (result := parse(item)) is not None:
                    yield result
            except Exception:  # Entering `noting` for every box would cost more than parsing it.
                with self.noting(place(position)):
                    raise

    @contextmanager
    def noting(self, place: Path | str) -> Iterator[None]:
        """Turn the block's failure into a problem, so that one pass finds them all."""
        if len(self.problems) >= MAX_PROBLEMS:
            raise InputError(f"Reading stopped after {MAX_PROBLEMS:,} problems. Is this the right file?")
        try:
            yield
        except InputError as error:
            self.problems.extend(error.args)
        except (ValueError, RecursionError, csv.Error, msgspec.DecodeError) as error:
            self.problems.append(f"{place}: {error}. Correct or remove it.")
        except OSError as error:
            self.problems.append(f"{error.filename or place}: cannot be opened ({error.strerror}).")
