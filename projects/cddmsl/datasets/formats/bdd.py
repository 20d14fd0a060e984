"""BDD100k in every release: one JSON file for a split, or a folder with one for each image."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.files import head, holds, holds_images
from cddmsl.datasets.formats.reader import Entry, Reader, Shape
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.formats.splits import ordered
from cddmsl.datasets.records import Kind

_CLASSES = (
    *("pedestrian", "rider", "car", "truck", "bus", "train"),
    *("motorcycle", "bicycle", "traffic light", "traffic sign"),
)
_NAMES_OF_2018 = {"pedestrian": "person", "motorcycle": "motor", "bicycle": "bike"}
_IGNORE_REGIONS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_RELEASES = (
    "labels/det_20/det_{}.json",
    "labels/det_{}.json",
    "labels/detection20/det_v2_{}_release.json",
    "labels/bdd100k_labels_images_{}.json",
    "labels/100k/{}",
    "labels/{}",
    "100k/{}",
)


class _Box(msgspec.Struct):
    x1: float
    y1: float
    x2: float
    y2: float


class _Attributes(msgspec.Struct):
    timeofday: str | None = None
    crowd: bool | None = False
    ignored: bool | None = False


class _Label(msgspec.Struct):
    category: str
    box2d: _Box | None = None
    attributes: _Attributes | None = None


class _Moment(msgspec.Struct):
    objects: list[_Label] | None = None


class _Frame(msgspec.Struct):
    name: str
    attributes: _Attributes | None = None
    labels: list[_Label] | None = None
    frames: list[_Moment] = []  # Where the files of single images keep their labels.


class _Wrapped(msgspec.Struct):
    frames: list[msgspec.Raw]
    name: str | None = None


def _is_label_file(path: Path) -> bool:
    """By its first bytes; by its name where it is absent or they tell nothing."""
    start = head(path)
    if re.match(rb"[^{\w]*\[", start):
        return True
    if re.search(rb'"(images|annotations)"\s*:', start):
        return False
    return bool(re.search(rb'"frames"\s*:\s*\[', start)) or path.name.startswith(("det_", "bdd100k_"))


def _shape(label: _Label) -> Shape:
    name = label.category.strip()
    flags = label.attributes
    name = name.lower() if name.lower() in (*_CLASSES, *_NAMES_OF_2018.values()) else name
    region = _IGNORE_REGIONS.get(name.lower())
    kind = Kind.CROWD if region or (flags and (flags.crowd or flags.ignored)) else Kind.OBJECT
    return Shape(region or name, msgspec.structs.astuple(label.box2d) if label.box2d else None, kind)


class Bdd(Reader):
    name = "BDD100k"
    options = ("split", "timeofday", "images")

    def recognises(self) -> bool:
        if self.path.suffix.lower() == ".json":
            return _is_label_file(self.path)
        # A folder may have a label file for each image. A damaged one must not hide the others.
        sample = (file for file in holds(self.path, ".json")[:5] if file.stat().st_size < 1 << 20)
        return bool(self.splits("train")) or any(b'"objects"' in file.read_bytes() for file in sample)

    def _release(self, split: str) -> Path:
        candidates = [self.path / pattern.format(split) for pattern in _RELEASES]
        return next((path for path in candidates if path.is_file() or holds(path, ".json")), candidates[0])

    def splits(self, role: Role) -> list[str]:
        order = ordered(("train", "val"), role)
        empty_root = self.path.name.lower() == "bdd100k" and not (self.path.is_file() or holds(self.path, ""))
        labelled = [split for split in order if self._release(split).exists()]
        return labelled or (order if empty_root or (self.path / "images/100k").is_dir() else [])

    def _places(self) -> tuple[str, Path, Path]:
        """The split's name, its labels and its image folder."""
        named = re.search(r"train|val|test", self.path.stem.lower())
        split = self.split or (named[0] if named else self.path.stem)
        labels = self._release(split) if self.splits("test") else self.path
        roots = labels.parents[:4]
        home = next((root.parent for root in roots if root.name == "labels"), labels.parent)
        usual = [root / inner / split for root in (home, *roots) for inner in ("images/100k", "100k")]
        plain = [labels, home / "images" / split, home / "images", labels.parent / "data", labels.parent]
        return split, labels, self.source.images or next(filter(holds_images, (*usual, *plain)), usual[0])

    @cached_property
    def pieces(self) -> dict[str, Path]:
        _, labels, folder = self._places()
        return {"label file": labels, "image folder": folder}

    def find_images(self) -> list[Path]:
        if self.source.timeofday:
            raise InputError(f"{self.path}: `timeofday` needs labels, which are never opened for an unlabelled domain.")
        return super().find_images()

    def _frames(self, labels: Path) -> Iterator[tuple[str, _Frame]]:
        """Each frame that can be decoded, and its place for a message."""
        decoder = msgspec.json.Decoder(_Frame, strict=False)
        for file in holds(self.files.watch(labels), ".json") if labels.is_dir() else [labels]:
            with self.found.noting(file):
                content = self.files.json(file, list[msgspec.Raw] | _Wrapped)
                if isinstance(content, _Wrapped) and content.name:
                    yield str(file), self.files.json(file, _Frame)
                    continue
                raws = content.frames if isinstance(content, _Wrapped) else content
                if raws and b'"image_id"' in bytes(raws[0]):
                    raise InputError(f"{file}: holds a detector's results, not labels. Name the file with the labels.")
                for position, raw in enumerate(raws):
                    with self.found.noting(place := f"{file}, frame {position}"):
                        yield place, decoder.decode(raw)

    def read(self) -> None:
        split, labels, folder = self._places()
        found, wanted = self.found, self.source.timeofday
        found.split = f"{split}, {wanted}" if wanted else split
        found.declare(_CLASSES)
        times, passed_over = set(), set()
        for place, frame in self._frames(labels):
            with found.noting(place):
                time = (frame.attributes and frame.attributes.timeofday) or "undefined"
                times.add(time)
                if wanted and time.lower() != wanted.lower():
                    found.leave_out("images at another time of day")
                    passed_over.add(self.files.find(folder, frame.name))
                elif (image := self.files.image(folder, frame.name, labels)) in self.added:
                    raise ValueError(f"{frame.name} has an earlier entry too")
                else:
                    objects = frame.labels or (frame.frames and frame.frames[0].objects) or ()
                    self.add(Entry(frame.name, list(map(_shape, objects))), image, labels)
        if wanted and times and wanted.lower() not in map(str.lower, times):
            raise InputError(f"{labels}: no frame has timeofday={wanted!r}. Choose from {sorted(times)}.")
        self.warn_of_unlabelled(set(self.list_images(folder)) - passed_over, "entry in the label file")
        of_2018 = labels.is_dir() or labels.name.startswith("bdd100k_labels")
        if of_2018 or any(name in found.classes for name in _NAMES_OF_2018.values()):
            rows, renamed = found.boxes(), dict[str, int]()
            for name, label in found.classes.items():
                rows["label"][rows["label"] == label] = renamed.setdefault(_NAMES_OF_2018.get(name, name), label)
            found.classes = renamed
