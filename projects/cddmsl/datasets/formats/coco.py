"""COCO JSON, or a folder that holds such files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.files import number
from cddmsl.datasets.formats.geometry import Box, bounds, from_centre, from_corner, rotated, scaled
from cddmsl.datasets.formats.listed import Listed
from cddmsl.datasets.formats.reader import Entry, Shape
from cddmsl.datasets.records import Kind

_Id = int | float | str
_MODES = ("XYXY_ABS", "XYWH_ABS", "XYXY_REL", "XYWH_REL", "XYWHA_ABS")  # Detectron2 numbers them in this order.
_SPELLINGS = {spelling: mode for position, mode in enumerate(_MODES) for spelling in (str(position), mode)}


class _Image(msgspec.Struct):
    id: _Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str | int


class _Object(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: list[float] | None = None
    bbox_mode: int | str | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # Decoded only where there is no box.
    attributes: Any = None
    iscrowd: bool | float | None = False
    ignore: bool | float | None = False


class _Mask(msgspec.Struct):
    size: tuple[int, int]
    counts: list[int] | str


class _File(msgspec.Struct):
    # Entries are decoded one by one, so that a bad one does not hide the next.
    images: list[msgspec.Raw]
    categories: list[_Category]
    annotations: list[msgspec.Raw] = []


_decode_image = msgspec.json.Decoder(_Image, strict=False).decode
_decode_object = msgspec.json.Decoder(_Object, strict=False).decode


def _key(identifier: _Id) -> str:
    """1, 1.0 and "1" are the same id."""
    return str(identifier).removesuffix(".0")


def _outline(segmentation: msgspec.Raw) -> Box | None:
    outline = msgspec.json.decode(segmentation, type=list[list[float] | float] | _Mask | None, strict=False)
    if isinstance(outline, _Mask):
        from pycocotools import mask

        if min(outline.size) < 1:
            raise ValueError(f"its mask has the size {outline.size}")
        runs: Any = msgspec.structs.asdict(outline)
        try:
            runs = mask.frPyObjects(runs, *outline.size) if isinstance(outline.counts, list) else runs
            return from_corner(*mask.toBbox(runs).tolist())
        except OverflowError:
            raise ValueError("its mask has a run length that is negative or too large") from None
    points = [value for part in outline or () for value in (part if isinstance(part, list) else [part])]
    return bounds(points) if points else None


def _box(item: _Object, size: tuple[float, float]) -> Box:
    values = item.bbox or []
    if len(values) == 4 and any(values) and item.bbox_mode is None and not item.attributes:
        return from_corner(*values)  # Nearly every box, so it is spared the steps below.
    if not any(values) and (outline := _outline(item.segmentation)):
        return outline
    written = "XYWH_ABS" if item.bbox_mode is None else str(item.bbox_mode).upper().removeprefix("BOXMODE.")
    if (mode := _SPELLINGS.get(written) or _SPELLINGS.get(f"{written}_ABS")) is None:
        raise ValueError(f"bbox_mode is {item.bbox_mode!r}, not one of {', '.join(_MODES)}")
    if len(values) != (needed := len(mode) - 4):
        raise ValueError(f"bbox has {len(values)} numbers, not {needed}")
    if mode == "XYWHA_ABS":
        return rotated(from_centre(*values[:4]), values[4])
    box = (values[0], values[1], values[2], values[3]) if mode.startswith("XYXY") else from_corner(*values)
    if mode.endswith("REL"):
        if not all(size):
            raise ValueError("is in fractions, but its image has no width and height")
        box = scaled(box, *size)
    degrees = item.attributes.get("rotation") if isinstance(item.attributes, dict) else None
    return rotated(box, number(degrees, "rotation")) if degrees else box


def _refuse_other_units(path: Path, plain: list[float]) -> None:
    """`plain` has six numbers for each box without a `bbox_mode`: its `bbox`, and its image's width and height."""
    start, extent, size = np.reshape(plain, (-1, 3, 2)).transpose(1, 0, 2)
    if 2 * ((start <= 1) & (extent > 0) & (extent <= 1)).all(axis=1).sum() > len(start):
        cause, mode = "fractions of the image", "XYWH_REL"
    elif ((start < extent) & (extent <= size + 1)).all() and (start + extent > 1.05 * size).any():
        cause, mode = "two corners", "XYXY_ABS"
    else:
        return
    raise InputError(
        f"{path}: its boxes look like {cause}, but a COCO box is left, top, width and height in pixels. "
        f'Convert them, or give each annotation a "bbox_mode" such as "{mode}".'
    )


class Coco(Listed):
    name = "COCO"
    suffix = ".json"
    signature = rb'"(file_name|category_id)"\s*:'
    usual_name = "instances|annotations|coco"

    def parse(self, file: Path) -> Iterable[Entry]:
        content, found = self.files.json(file, _File), self.found
        names: dict[str, str] = {}
        for category in sorted(content.categories, key=lambda c: (len(_key(c.id)), _key(c.id))):
            if not (name := str(category.name).strip()):
                found.problems.append(f"{file}: the category {category.id} has no name. Give it one.")
            if names.setdefault(_key(category.id), name) != name:
                found.problems.append(f"{file}: two categories have the id {category.id}. Give each its own.")
        found.declare(names.values())

        entries: dict[str, Entry] = {}
        for position, raw in enumerate(content.images):
            with found.noting(f"{file}, images[{position}]"):
                image = _decode_image(raw)
                entry = Entry(image.file_name, [], (image.width or 0, image.height or 0))
                if entries.setdefault(_key(image.id), entry) != entry:
                    raise ValueError(f"another image also has the id {image.id}")

        def parse_object(raw: msgspec.Raw) -> tuple[Entry, Shape]:
            item = _decode_object(raw)
            if (owner := entries.get(_key(item.image_id))) is None:
                raise ValueError(f"no image has the id {item.image_id}")
            if (label := names.get(_key(item.category_id))) is None:
                raise ValueError(f"no category has the id {item.category_id}")
            box = _box(item, owner.size)
            if item.bbox_mode is None and item.bbox and any(item.bbox):
                plain.extend((*item.bbox, *owner.size))
            return owner, Shape(label, box, Kind.CROWD if item.iscrowd or item.ignore else Kind.OBJECT)

        plain: list[float] = []
        for owner, shape in found.parsed(content.annotations, parse_object, lambda n: f"{file}, annotations[{n}]"):
            owner.shapes.append(shape)
        _refuse_other_units(file, plain)
        return entries.values()
