"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.geometry import Box, bounds, ellipse, from_corner, rotated, scaled
from cddmsl.datasets.formats.listed import Entry, ListedFormat, Shape
from cddmsl.datasets.images import is_image

_CLASS_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


class _Region(msgspec.Struct, rename={"radius_x": "radiusX", "radius_y": "radiusY"}):
    original_width: float | None = None
    original_height: float | None = None
    x: float = 0
    y: float = 0
    width: float = 0
    height: float | None = None
    radius_x: float | None = None
    radius_y: float = 0
    rotation: float | None = 0
    points: list[tuple[float, float]] = []

    def box(self) -> Box | None:
        """In fractions. Turning needs the image's shape, and a rectangle turns about its first corner."""
        if self.rotation and not (self.original_width and self.original_height):
            raise ValueError("a rotated region has no original_width and original_height")
        width, height, degrees = self.original_width or 1, self.original_height or 1, self.rotation or 0
        x, y = self.x * width, self.y * height
        if self.points:
            box = scaled(bounds([value for point in self.points for value in point]), width, height)
        elif self.radius_x is not None:
            box = ellipse(x, y, self.radius_x * width, self.radius_y * height, degrees)
        elif self.height is not None:
            box = rotated(from_corner(x, y, self.width * width, self.height * height), degrees, (x, y))
        else:
            return None
        return scaled(box, 0.01 / width, 0.01 / height)


class _Result(msgspec.Struct):
    id: str | int | None = None
    value: dict[str, Any] = {}
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool | None = False
    ground_truth: bool | None = False


def _image(data: dict[str, Any]) -> str:
    """The file's path in an address such as `/data/upload/3/a.jpg` or `/data/local-files/?d=night/a.jpg`."""
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str):
            address = urlsplit(value)
            name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
            if is_image(name.rpartition("/")[2]):
                return name.lstrip("/")
    raise ValueError("names no image")


def _regions(annotation: _Annotation) -> list[dict[str, Any]]:
    """As JSON-MIN has them. A region and its class may be two results with one id."""
    regions: dict[object, dict[str, Any]] = {}
    for position, result in enumerate(annotation.result):
        size = {"original_width": result.original_width, "original_height": result.original_height}
        regions.setdefault(result.id or position, size).update(result.value)
    return list(regions.values())


def _entry(image: str, regions: list[dict[str, Any]], found: Annotations) -> Entry:
    shapes, size = [], (0.0, 0.0)
    for fields in regions:
        region = msgspec.convert(fields, _Region, strict=False)
        if box := region.box():
            names = msgspec.convert(next(filter(None, map(fields.get, _CLASS_KEYS)), []), list[str])
            shapes += [Shape(name, box) for name in names]
            size = region.original_width or 0, region.original_height or 0
            # JSON-MIN lists a region a second time, without its class, if the classes are a separate control.
            found.leave_out("regions without a class", not names)
        else:
            found.leave_out("labels without a box, such as choices, points and brush strokes")
    return Entry(image, shapes, size, in_fractions=True)


def _parse(file: Path, files: Files, found: Annotations) -> Iterator[Entry]:
    entries = {}  # JSON-MIN repeats a task for each annotator. The last one counts, as in the full export.
    for position, task in enumerate(files.json(file, list[dict[str, Any]])):
        with found.noting(f"{file}, task {task.get('id', position)}"):
            if isinstance(task.get("data"), dict):
                image = _image(task["data"])
                made = msgspec.convert(
                    task.get("annotations", task.get("completions", [])), list[_Annotation], strict=False
                )
                done = sorted((one for one in made if not one.was_cancelled), key=lambda one: bool(one.ground_truth))
                if not done:
                    found.warn("tasks were skipped or not annotated, and are left out", image)
                    continue
                regions = _regions(done[-1])
                found.leave_out("further annotations of the same image", len(done) - 1)
            else:
                image = _image(task)
                lists = [value for value in task.values() if isinstance(value, list)]
                regions = [region for value in lists for region in value if isinstance(region, dict)]
            found.leave_out("further annotations of the same image", image in entries)
            entries[image] = _entry(image, regions, found)
    yield from entries.values()


JSON = ListedFormat(
    "Label Studio",
    ".json",
    rb'(?s)\A\s*\[.*"((rectangle|polygon|ellipse)labels|original_width|annotation_id|was_cancelled|file_upload)"',
    _parse,
)
