"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the image."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from cddmsl.datasets.formats.geometry import Box, bounds, ellipse, from_corner, rotated, scaled
from cddmsl.datasets.formats.listed import Listed
from cddmsl.datasets.formats.reader import Entry, Shape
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

    def regions(self) -> list[dict[str, Any]]:
        """As JSON-MIN has them. A region and its class may be two results with one id."""
        regions: dict[object, dict[str, Any]] = {}
        for position, result in enumerate(self.result):
            size = {"original_width": result.original_width, "original_height": result.original_height}
            regions.setdefault(result.id or position, size).update(result.value)
        return list(regions.values())


def _image(data: dict[str, Any]) -> str:
    """The file's path in an address such as `/data/upload/3/a.jpg` or `/data/local-files/?d=night/a.jpg`."""
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str):
            address = urlsplit(value)
            name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
            if is_image(name.rpartition("/")[2]):
                return name.lstrip("/")
    raise ValueError("names no image")


def _annotations(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """The regions of each annotation that was not skipped. The one that counts comes last."""
    if not isinstance(task.get("data"), dict):  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        return [[region for value in lists for region in value if isinstance(region, dict)]]
    made = msgspec.convert(task.get("annotations", task.get("completions", [])), list[_Annotation], strict=False)
    made.sort(key=lambda annotation: bool(annotation.ground_truth))
    return [annotation.regions() for annotation in made if not annotation.was_cancelled]


class LabelStudio(Listed):
    name = "Label Studio"
    suffix = ".json"
    signature = (
        rb'(?s)\A\s*\[.*"((rectangle|polygon|ellipse)labels|original_width|annotation_id|was_cancelled|file_upload)"'
    )

    def parse(self, file: Path) -> Iterable[Entry]:
        entries = {}  # JSON-MIN repeats a task for each annotator. The last one counts, as in the full export.
        for position, task in enumerate(self.files.json(file, list[dict[str, Any]])):
            with self.found.noting(f"{file}, task {task.get('id', position)}"):
                image = _image(task["data"] if isinstance(task.get("data"), dict) else task)
                if annotations := _annotations(task):
                    self.found.leave_out("further annotations of an image", len(annotations) - 1 + (image in entries))
                    entries[image] = self._entry(image, annotations[-1])
                else:
                    self.found.warn("tasks were skipped or not annotated, and are left out", image)
        return entries.values()

    def _entry(self, image: str, regions: list[dict[str, Any]]) -> Entry:
        shapes, size = [], (0.0, 0.0)
        for fields in regions:
            region = msgspec.convert(fields, _Region, strict=False)
            names = [""]
            if box := region.box():
                names = msgspec.convert(next(filter(None, map(fields.get, _CLASS_KEYS)), []), list[str])
                size = region.original_width or 0, region.original_height or 0
            # JSON-MIN lists a region a second time, without its class, if the classes are a separate control.
            self.found.leave_out("regions without a class", not names)
            shapes += [Shape(name, box) for name in names]
        return Entry(image, shapes, size, in_fractions=True)
