"""YOLO label files with a plain list of class names, as CVAT, Label Studio, labelImg, Roboflow and FiftyOne write."""

import re
from collections.abc import Iterator
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.geometry import Box, bounds, from_centre
from cddmsl.datasets.formats.listed import Entry, ListedFormat, Shape

CLASS_LISTS = ("classes.txt", "_classes.txt", "obj.names", "classes.names", "_darknet.labels")
_MARGIN = 0.5  # Fractions may overshoot the image a little; values far outside are pixels.


def read_rows(file: Path, names: dict[int, str], files: Files, found: Annotations, pose: bool = False) -> list[Shape]:
    """The boxes of a YOLO label file, in fractions of the image."""
    shapes = []
    for position, line in enumerate(files.text(file).splitlines(), 1):
        if words := line.partition("#")[0].split():
            with found.noting(f"{file}, line {position}"):
                shapes.append(Shape(*_parse_row(words[:5] if pose else words, names)))
    return shapes


def _name(label: float, names: dict[int, str]) -> str:
    if not label.is_integer() or int(label) not in names:
        raise ValueError(f"the class number {label:g} is not in the class list, which has {min(names)} to {max(names)}")
    return names[int(label)].strip()


def _parse_row(words: list[str], names: dict[int, str]) -> tuple[str, Box]:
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
    return name, bounds(values) if len(values) > 4 else from_centre(*values)


def _class_names(label_file: Path, files: Files, found: Annotations) -> dict[int, str]:
    """From the nearest class list."""
    for folder in list(label_file.parents)[:4]:
        for name in CLASS_LISTS:
            if file := files.find(folder, name, (Path(name).suffix,)):
                if file not in files.class_lists:
                    files.class_lists[file] = dict(enumerate(files.lines(file)))
                    for line in files.class_lists[file].values():
                        found.declare(line)
                if files.class_lists[file]:
                    return files.class_lists[file]
    raise InputError(
        f"{label_file.parent}: holds YOLO label files, but no class names. Add classes.txt, with one name on each line."
    )


def _parse(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    if file.name.lower() not in CLASS_LISTS:
        yield Entry(file.stem, read_rows(file, _class_names(file, files, found), files, found), in_fractions=True)


def _parse_keras(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    """Each line is an image and its boxes, as `x1,y1,x2,y2,class` in pixels."""
    names = _class_names(file, files, found)
    for line in files.lines(file):
        image, *boxes = re.split(r"\s(?=-?[\d.]+,)", line)
        with found.noting(f"{file}, image {image}"):
            rows = [[float(value) for value in box.split(",")] for box in boxes]
            yield Entry(image, [Shape(_name(row[-1], names), bounds(row[:-1])) for row in rows])


DARKNET = ListedFormat("YOLO", ".txt", rb"(?m)^[ \t]*\d[\d.]*([ \t]+[-+\d.,eE]+){4}", _parse, per_image=True)
KERAS = ListedFormat("YOLO Keras", ".txt", rb"\.\w{3,4} +(-?[\d.]+,){4}\d", _parse_keras)
