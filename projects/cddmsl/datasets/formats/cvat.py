"""CVAT's own exports: "CVAT for images" (XML, which FiftyOne writes too) and Datumaro (JSON)."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, number
from cddmsl.datasets.formats.geometry import Box, bounds, ellipse, from_corner, rotated
from cddmsl.datasets.formats.listed import Entry, ListedFormat, Shape

MAX_XML_BYTES = 256 << 20
NO_AREA = "labels without an area, such as tags, points and lines"


def _subsets(file: Path) -> set[str]:
    content = Files().limited(file, MAX_XML_BYTES).read_bytes()
    return {html.unescape(name.decode(errors="replace")) for name in re.findall(rb'\ssubset="([^"]+)"', content)}


def _box(shape: Element) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name), name) for name in names]

    if shape.tag == "box":
        return rotated(bounds(numbers("xtl", "ytl", "xbr", "ybr")), number(shape.get("rotation", "0"), "rotation"))
    if shape.tag == "polygon":
        return bounds([number(value, "points") for value in re.split("[,;]", shape.get("points", ""))])
    if shape.tag == "mask":
        return from_corner(*numbers("left", "top", "width", "height"))
    if shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        return ellipse(x, y, a, b, number(shape.get("rotation", "0"), "rotation"))
    return None


def _parse_xml(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    root = files.xml(file, MAX_XML_BYTES)
    if root.find("track") is not None:
        raise InputError(f'{file}: holds the tracks of a video. Export the task as "CVAT for images".')
    for name in root.iterfind("meta/*/labels/label/name"):
        found.declare((name.text or "").strip())
    for image in root.iterfind("image"):
        with found.noting(f"{file}, image {image.get('name')}"):
            shapes = [Shape(shape.get("label", ""), box) for shape in image if (box := _box(shape))]
            found.leave_out(NO_AREA, len(image) - len(shapes))
            width, height = (number(image.get(side) or "0", side) for side in ("width", "height"))
            yield Entry(image.get("name", ""), shapes, (width, height), subset=image.get("subset", ""))


class _Annotation(msgspec.Struct):
    type: str
    label_id: int | None = None
    bbox: tuple[float, float, float, float] | None = None
    points: list[float] = []
    attributes: dict[str, Any] = {}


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


def _parse_datumaro(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    content = files.json(file, _Dataset)
    names: dict[int | None, str] = dict(
        enumerate(label.name for label in content.categories.get("label", _Labels()).labels)
    )
    for name in names.values():
        found.declare(name.strip())
    for item in content.items:
        with found.noting(f"{file}, item {item.id}"):
            shapes = []
            for shape in item.annotations:
                if shape.type == "mask":
                    raise ValueError("has a mask, which is read from the COCO export but not from this one")
                if shape.type in ("polygon", "ellipse") or (shape.bbox and not shape.points):
                    x1, y1, x2, y2 = box = from_corner(*shape.bbox) if shape.bbox else bounds(shape.points)
                    degrees = number(shape.attributes.get("rotation", 0), "rotation")
                    if shape.type == "ellipse":
                        box, degrees = ellipse((x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2, degrees), 0
                    shapes.append(Shape(names.get(shape.label_id, ""), rotated(box, degrees)))
            found.leave_out(NO_AREA, len(item.annotations) - len(shapes))
            yield Entry(item.image.path or str(item.id), shapes, (item.image.size or (0, 0))[::-1])


XML = ListedFormat("CVAT", ".xml", rb"<annotations[\s>]", _parse_xml, subsets=_subsets)
DATUMARO = ListedFormat(
    "Datumaro", ".json", rb'"dm_format_version"|"label_id"\s*:|"categories"\s*:\s*\{\s*"label"', _parse_datumaro
)
