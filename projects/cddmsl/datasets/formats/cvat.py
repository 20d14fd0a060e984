"""CVAT's own exports: "CVAT for images" (XML, which FiftyOne writes too) and Datumaro (JSON)."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.files import number
from cddmsl.datasets.formats.geometry import Box, bounds, ellipse, from_corner, rotated
from cddmsl.datasets.formats.listed import Listed
from cddmsl.datasets.formats.reader import Entry, Shape

MAX_XML_BYTES = 256 << 20


def _xml_box(shape: Element) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), name) for name in names]

    degrees = number(shape.get("rotation", "0"), "rotation")
    if shape.tag == "box":
        return rotated(bounds(numbers("xtl", "ytl", "xbr", "ybr")), degrees)
    if shape.tag == "polygon":
        return bounds([number(value, "points") for value in re.split("[,;]", shape.get("points", ""))])
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return ellipse(x, y, radius_x, radius_y, degrees)
    return from_corner(*numbers("left", "top", "width", "height")) if shape.tag == "mask" else None


class Cvat(Listed):
    name = "CVAT"
    suffix = ".xml"
    signature = rb"<annotations[\s>]"

    def subsets(self, file: Path) -> set[str]:
        content = self.files.limited(file, MAX_XML_BYTES).read_bytes()
        return {html.unescape(name.decode(errors="replace")) for name in re.findall(rb'\ssubset="([^"]+)"', content)}

    def parse(self, file: Path) -> Iterator[Entry]:
        root = self.files.xml(file, MAX_XML_BYTES)
        if root.find("track") is not None:
            raise InputError(f'{file}: holds the tracks of a video. Export the task as "CVAT for images".')
        self.found.declare(name.text or "" for name in root.iterfind("meta/*/labels/label/name"))
        for image in root.iterfind("image"):
            with self.found.noting(f"{file}, image {image.get('name')}"):
                shapes = [Shape(shape.get("label", ""), _xml_box(shape)) for shape in image]
                width, height = (number(image.get(side) or "0", side) for side in ("width", "height"))
                yield Entry(image.get("name", ""), shapes, (width, height), subset=image.get("subset", ""))


class _Annotation(msgspec.Struct):
    type: str
    label_id: int | None = None
    bbox: tuple[float, float, float, float] | None = None
    points: list[float] = []
    attributes: dict[str, Any] = {}

    def box(self) -> Box | None:
        if self.type == "mask":
            raise ValueError("has a mask, which is read from the COCO export but not from this one")
        if self.type not in ("polygon", "ellipse") and (self.points or not self.bbox):
            return None
        x1, y1, x2, y2 = box = from_corner(*self.bbox) if self.bbox else bounds(self.points)
        degrees = number(self.attributes.get("rotation", 0), "rotation")
        if self.type == "ellipse":
            return ellipse((x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2, degrees)
        return rotated(box, degrees)


class _Picture(msgspec.Struct):
    path: str = ""
    size: tuple[float, float] | None = None  # Height first.


class _Item(msgspec.Struct):
    id: str | int
    annotations: list[_Annotation] = []
    image: _Picture = msgspec.field(default_factory=_Picture)


class _Label(msgspec.Struct):
    name: str


class _Labels(msgspec.Struct):
    labels: list[_Label] = []


class _Dataset(msgspec.Struct):
    categories: dict[str, _Labels]
    items: list[_Item]


class Datumaro(Listed):
    name = "Datumaro"
    suffix = ".json"
    signature = rb'"dm_format_version"|"label_id"\s*:|"categories"\s*:\s*\{\s*"label"'

    def parse(self, file: Path) -> Iterator[Entry]:
        content = self.files.json(file, _Dataset)
        names = dict(enumerate(label.name for label in content.categories.get("label", _Labels()).labels))
        self.found.declare(names.values())
        for item in content.items:
            with self.found.noting(f"{file}, item {item.id}"):
                shapes = [Shape(names.get(shape.label_id, ""), shape.box()) for shape in item.annotations]
                yield Entry(item.image.path or str(item.id), shapes, (item.image.size or (0, 0))[::-1])
