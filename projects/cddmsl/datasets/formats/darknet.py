"""YOLO label files with a plain list of class names, as CVAT, Label Studio, labelImg, Roboflow and FiftyOne write."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.geometry import bounds, from_centre
from cddmsl.datasets.formats.listed import Listed
from cddmsl.datasets.formats.reader import Entry, Reader, Shape

CLASS_LISTS = ("classes.txt", "_classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MARGIN = 0.5  # Fractions may overshoot the image a little; values far outside are pixels.


def read_rows(reader: Reader, file: Path, names: dict[int, str], pose: bool = False) -> list[Shape]:
    """The boxes of a YOLO label file, in fractions of the image."""
    rows = (line.partition("#")[0].split()[: 5 if pose else None] for line in reader.files.text(file).splitlines())
    return list(reader.found.parsed(rows, lambda words: _parse_row(words, names), lambda n: f"{file}, line {n + 1}"))


def _name(label: float, names: dict[int, str]) -> str:
    if not label.is_integer() or int(label) not in names:
        raise ValueError(f"the class number {label:g} is not in the class list, which has {min(names)} to {max(names)}")
    return names[int(label)]


def _parse_row(words: list[str], names: dict[int, str]) -> Shape | None:
    if not words:
        return None
    try:
        label, *values = map(float, words)
    except ValueError:
        raise ValueError(f"{' '.join(words)[:60]!r} is not numbers with decimal points, parted by spaces") from None
    name = _name(label, names)
    if len(values) < 4:
        raise ValueError(f"has {len(words)} values, but a line is `class x y width height`, or a class and a polygon")
    del values[len(values) // 2 * 2 :]  # A confidence, or the number of a track.
    if not all(-_MARGIN <= value <= 1 + _MARGIN for value in values):
        raise ValueError("coordinates must be fractions of the image's size, from 0 to 1")
    return Shape(name, bounds(values) if len(values) > 4 else from_centre(*values))


class Darknet(Listed):
    name = "YOLO"
    suffix = ".txt"
    signature = rb"(?m)^[ \t]*\d[\d.]*([ \t]+[-+\d.,eE]+){4}"
    per_image = True

    @cached_property
    def _names_by_folder(self) -> dict[Path, dict[int, str]]:
        return {}

    def class_names(self, labels: Path) -> dict[int, str]:
        """From the class list that is nearest to a folder of label files."""
        if labels in self._names_by_folder:
            return self._names_by_folder[labels]
        for folder in (labels, *labels.parents[:3]):
            for name in CLASS_LISTS:
                if (file := self.files.find(folder, name, (Path(name).suffix,))) and (names := self.files.lines(file)):
                    self.found.declare(names)
                    return self._names_by_folder.setdefault(labels, dict(enumerate(names)))
        raise InputError(f"{labels}: has YOLO labels but no class names. Add classes.txt, with one name on each line.")

    def parse(self, file: Path) -> Iterator[Entry]:
        if file.name.lower() not in CLASS_LISTS:
            yield Entry(file.stem, read_rows(self, file, self.class_names(file.parent)), in_fractions=True)


class Keras(Darknet):
    """Each line is an image and its boxes, as `x1,y1,x2,y2,class` in pixels."""

    name = "YOLO Keras"
    signature = rb"\.\w{3,4} +(-?[\d.]+,){4}\d"
    per_image = False

    def parse(self, file: Path) -> Iterator[Entry]:
        names = self.class_names(file.parent)
        for line in self.files.lines(file):
            image, *boxes = re.split(r"\s(?=-?[\d.]+,)", line)
            with self.found.noting(f"{file}, image {image}"):
                rows = [[float(value) for value in box.split(",")] for box in boxes]
                yield Entry(image, [Shape(_name(row[-1], names), bounds(row[:-1])) for row in rows])
