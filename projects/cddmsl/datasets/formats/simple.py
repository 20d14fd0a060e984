"""Formats that are no more than image names with shapes: labelme, CreateML, FiftyOne's JSON and CSV."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.cvat import NO_AREA
from cddmsl.datasets.formats.files import Files, number
from cddmsl.datasets.formats.geometry import bounds, ellipse, from_centre, from_corner
from cddmsl.datasets.formats.listed import Entry, ListedFormat, Shape
from cddmsl.datasets.records import Kind


class _Drawn(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None


class _Labelme(msgspec.Struct, rename="camel"):
    shapes: list[_Drawn]
    image_path: str = ""
    image_width: float | None = None
    image_height: float | None = None


def _parse_labelme(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    content, shapes = files.json(file, _Labelme), []
    for drawn in content.shapes:
        if drawn.shape_type in ("point", "points", "line", "linestrip"):
            found.leave_out(NO_AREA)
            continue
        box = bounds([value for point in drawn.points for value in point])
        if drawn.shape_type == "circle":
            (x, y), radius = drawn.points[0], math.dist(drawn.points[0], drawn.points[1])
            box = ellipse(x, y, radius, radius)
        shapes.append(Shape(str(drawn.label), box))
    # Renaming an image and its label file leaves the old name inside.
    image = file.stem if files.holds_image(file.parent, file.stem) else content.image_path or file.stem
    yield Entry(image, shapes, (content.image_width or 0, content.image_height or 0))


class _Centred(msgspec.Struct):
    x: float
    y: float
    width: float
    height: float


class _Object(msgspec.Struct):
    label: str | int
    coordinates: _Centred


class _CreateML(msgspec.Struct):
    image: str = ""
    imagefilename: str = ""
    annotations: list[_Object] = []
    annotation: list[_Object] = []


def _parse_createml(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    for item in files.json(file, list[_CreateML]):
        objects = item.annotations or item.annotation
        shapes = [Shape(str(one.label), from_centre(*msgspec.structs.astuple(one.coordinates))) for one in objects]
        yield Entry(item.image or item.imagefilename, shapes)


class _Detection(msgspec.Struct):
    label: str | int
    bounding_box: tuple[float, float, float, float]
    attributes: dict[str, object] | None = None


class _FiftyOne(msgspec.Struct):
    labels: dict[str, list[_Detection] | None]
    classes: list[str] | None = None


def _parse_fiftyone(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    content = files.json(file, _FiftyOne)
    names = {str(position): name for position, name in enumerate(content.classes or ())}
    for name in names.values():
        found.declare(name.strip())
    for image, detections in content.labels.items():
        if detections is None:
            found.warn("images were not labelled, and are left out", image)
            continue
        shapes = []
        for one in detections:
            if names and isinstance(one.label, int) and str(one.label) not in names:
                raise ValueError(f"the class number {one.label} of {image} is not in `classes`")
            kind = Kind.CROWD if (one.attributes or {}).get("iscrowd") else Kind.OBJECT
            shapes.append(Shape(names.get(str(one.label), str(one.label)), from_corner(*one.bounding_box), kind))
        yield Entry(image, shapes, in_fractions=True)


_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _parse_csv(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    """TensorFlow's columns, which have a header, or RetinaNet's, which have none."""
    text = files.text(file).lstrip()
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    columns = ["filename", *_CORNERS, "class"]
    entries: dict[str, Entry] = {}
    for cells in ([cell.strip() for cell in row] for row in reader):
        if "xmin" in map(str.lower, cells):
            columns = [re.sub("^(label|class_name)$", "class", cell.lower()) for cell in cells]
        elif any(cells):
            with found.noting(f"{file}, line {reader.line_num}"):
                row = dict(zip(columns, cells, strict=False))
                if any(cells[len(columns) :]) or not row.get("filename"):
                    raise ValueError("needs the columns filename, class, xmin, ymin, xmax and ymax")
                width, height = (number(row.get(side) or 0, side) for side in ("width", "height"))
                entry = entries.setdefault(row["filename"], Entry(row["filename"], [], (width, height)))
                if any(map(row.get, (*_CORNERS, "class"))):
                    entry.shapes.append(Shape(row.get("class", ""), bounds([number(row.get(c), c) for c in _CORNERS])))
    yield from entries.values()


LABELME = ListedFormat("labelme", ".json", rb'"(shapes|imagePath|imageData)"\s*:', _parse_labelme, per_image=True)
CREATEML = ListedFormat(
    "CreateML", ".json", rb'(?s)\A\s*\[.*"(coordinates"\s*:\s*\{|verified")', _parse_createml, per_image=True
)
FIFTYONE = ListedFormat("FiftyOne", ".json", rb'(?s)\A(?=.*"labels"\s*:\s*\{)(?=.*"bounding_box"\s*:)', _parse_fiftyone)
CSV = ListedFormat("CSV", ".csv", rb'(?im)\bxmin\b|\.\w{3,4}"?([,;\t] ?"?[-+\d.e]+"? ?){4}[,;\t]', _parse_csv)
