"""What a reader found, before it is matched to a class list."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from cddmsl.datasets.images import Header
from cddmsl.datasets.records import Kind
from cddmsl.errors import InputError

# Boxes are packed as they arrive: BDD100k's 1.3 million take 53 MB.
_ROW = struct.Struct("<4dIIB")
_ROW_TYPE = np.dtype([("box", "<f8", 4), ("image", "<u4"), ("label", "<u4"), ("kind", "u1")])
_MAX_COORDINATE = 1e7
MAX_PROBLEMS = 100_000
FITS_STORED_PIXELS = "turned photos were labelled on their stored pixels"


class Annotations(msgspec.Struct):
    """Attributes:
    classes: each declared or used name, and its label in `boxes()`.
    has_class_list: whether the files declare their classes. If not, a name is only what was typed for a box.
    left_out: a count for each reason.
    warnings: the files concerned, for each kind of doubt.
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

    def declare(self, name: str) -> int:
        """Add a name of the set's class list."""
        self.has_class_list = True
        return self.classes.setdefault(name, len(self.classes))

    def add_image(self, path: Path, header: Header, annotated: tuple[float, float] | None = None) -> int:
        """Return the number by which `add_box` knows the image."""
        size = header.size(self.exif)
        if header.orientation != 1:
            rule = "displayed picture (exif=False for the stored one)" if self.exif else "stored picture (exif=False)"
            self.warn(f"images have an EXIF orientation; their boxes are taken to fit the {rule}", path)
        if annotated and all(annotated) and annotated != size:
            if annotated == header.size(not self.exif):
                self.warn(FITS_STORED_PIXELS if self.exif else "images have their annotated size with exif=True", path)
            else:
                sizes = f"is {size[0]}x{size[1]}, annotated as {annotated[0]:g}x{annotated[1]:g}"
                self.warn("images differ from their annotated size; their boxes are not rescaled", f"{path} ({sizes})")
        self.images.append(str(path))
        self.sizes.append(size)
        return len(self.images) - 1

    def add_box(self, image: int, name: str, box: Sequence[float], kind: Kind = Kind.OBJECT) -> None:
        """`box` is continuous `x1 y1 x2 y2`."""
        x1, y1, x2, y2 = box
        if not abs(x1) + abs(y1) + abs(x2) + abs(y2) < _MAX_COORDINATE:
            raise ValueError(f"the {name} box {list(box)} is not in pixels")
        label = self.classes.setdefault(name, len(self.classes))
        if x2 > x1 and y2 > y1:
            self.rows += _ROW.pack(x1, y1, x2, y2, image, label, kind)
        else:
            self.leave_out("boxes without area")
            if x2 < x1 or y2 < y1:
                self.warn("boxes end before they start, and are left out", self.images[image])

    def boxes(self) -> np.ndarray:
        """One row a box, with the fields `box`, `image`, `label` and `kind`."""
        return np.frombuffer(self.rows, _ROW_TYPE)

    def leave_out(self, reason: str, count: int = 1) -> None:
        self.left_out[reason] = self.left_out.get(reason, 0) + count

    def warn(self, doubt: str, subject: Path | str) -> None:
        self.warnings.setdefault(doubt, []).append(str(subject))

    @contextmanager
    def noting(self, place: Path | str) -> Iterator[None]:
        """Turn the block's failure into a problem, so that one pass finds them all."""
        if len(self.problems) >= MAX_PROBLEMS:
            raise InputError(f"Reading stopped after {MAX_PROBLEMS:,} problems. Is this the right file?")
        try:
            yield
        except InputError as error:
            self.problems.extend(error.args)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            self.problems.append(f"{place}: {error}. Correct or remove it.")
        except OSError as error:
            self.problems.append(f"{error.filename or place}: cannot be opened ({error.strerror}).")
