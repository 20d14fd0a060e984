"""Formats that are no more than image names with shapes: labelme, CreateML, FiftyOne's JSON and CSV."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from cddmsl.datasets.formats.files import number
from cddmsl.datasets.formats.geometry import CORNERS, Box, bounds, ellipse, from_centre, from_corner
from cddmsl.datasets.formats.listed import Listed
from cddmsl.datasets.formats.reader import Entry, Shape
from cddmsl.datasets.records import Kind


class _Drawn(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None

    def box(self) -> Box | None:
        if self.shape_type in ("point", "points", "line", "linestrip"):
            return None
        box = bounds([value for point in self.points for value in point])
        radius = math.dist(*self.points[:2])
        return ellipse(*self.points[0], radius, radius) if self.shape_type == "circle" else box


class _Labelme(msgspec.Struct, rename="camel"):
    shapes: list[_Drawn]
    image_path: str = ""
    image_width: float | None = None
    image_height: float | None = None


class Labelme(Listed):
    name = "labelme"
    suffix = ".json"
    signature = rb'"(shapes|imagePath|imageData)"\s*:'
    per_image = True

    def parse(self, file: Path) -> Iterator[Entry]:
        content = self.files.json(file, _Labelme)
        shapes = [Shape(str(drawn.label), drawn.box()) for drawn in content.shapes]
        # Renaming an image and its label file leaves the old name inside.
        image = file.stem if self.files.holds_image(file.parent, file.stem) else content.image_path or file.stem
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


class CreateML(Listed):
    name = "CreateML"
    suffix = ".json"
    signature = rb'(?s)\A\s*\[.*"(coordinates"\s*:\s*\{|verified")'
    per_image = True

    def parse(self, file: Path) -> Iterator[Entry]:
        for item in self.files.json(file, list[_CreateML]):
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


class FiftyOne(Listed):
    name = "FiftyOne"
    suffix = ".json"
    signature = rb'(?s)\A(?=.*"labels"\s*:\s*\{)(?=.*"bounding_box"\s*:)'

    def parse(self, file: Path) -> Iterator[Entry]:
        content = self.files.json(file, _FiftyOne)
        names = {str(position): name for position, name in enumerate(content.classes or ())}
        self.found.declare(names.values())
        for image, detections in content.labels.items():
            if detections is None:
                self.found.warn("images were not labelled, and are left out", image)
                continue
            shapes = []
            for one in detections:
                if names and isinstance(one.label, int) and str(one.label) not in names:
                    raise ValueError(f"the class number {one.label} of {image} is not in `classes`")
                kind = Kind.CROWD if (one.attributes or {}).get("iscrowd") else Kind.OBJECT
                shapes.append(Shape(names.get(str(one.label), str(one.label)), from_corner(*one.bounding_box), kind))
            yield Entry(image, shapes, in_fractions=True)


class Csv(Listed):
    """TensorFlow's columns, which have a header, or RetinaNet's, which have none."""

    name = "CSV"
    suffix = ".csv"
    signature = rb'(?im)\bxmin\b|\.\w{3,4}"?([,;\t] ?"?[-+\d.e]+"? ?){4}[,;\t]'

    def parse(self, file: Path) -> Iterable[Entry]:
        text = self.files.text(file).lstrip()
        table = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
        columns = ["filename", *CORNERS, "class"]
        entries: dict[str, Entry] = {}
        for cells in ([cell.strip() for cell in row] for row in table):
            if "xmin" in map(str.lower, cells):
                columns = [re.sub("^(label|class_name)$", "class", cell.lower()) for cell in cells]
            elif any(cells):
                with self.found.noting(f"{file}, line {table.line_num}"):
                    row = dict(zip(columns, cells, strict=False))
                    if any(cells[len(columns) :]) or not row.get("filename"):
                        raise ValueError("needs the columns filename, class, xmin, ymin, xmax and ymax")
                    width, height = (number(row.get(side) or 0, side) for side in ("width", "height"))
                    entry = entries.setdefault(row["filename"], Entry(row["filename"], [], (width, height)))
                    if any(map(row.get, (*CORNERS, "class"))):
                        box = bounds([number(row.get(corner), corner) for corner in CORNERS])
                        entry.shapes.append(Shape(row.get("class", ""), box))
        return entries.values()
