"""BDD100k in every release: one JSON file for a split, or a folder with one for each image."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, holds, holds_images
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.images import list_images
from cddmsl.datasets.records import Kind

NAME = "BDD100k"
OPTIONS = ("split", "timeofday", "images")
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
    head = b""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(1 << 16)
    if re.match(rb"[^{\w]*\[", head):
        return True
    if re.search(rb'"(images|annotations)"\s*:', head):
        return False
    return bool(re.search(rb'"frames"\s*:\s*\[', head)) or path.name.startswith(("det_", "bdd100k_"))


def _holds_frames(folder: Path) -> bool:
    """Whether it has a label file for each image. A damaged one must not hide the others."""
    files = holds(folder, ".json")
    return any(b'"objects"' in file.read_bytes() for file in files[:5] if file.stat().st_size < 1 << 20)


def _release(root: Path, split: str) -> Path:
    candidates = [root / pattern.format(split) for pattern in _RELEASES]
    return next((path for path in candidates if path.is_file() or holds(path, ".json")), candidates[0])


def _is_root(path: Path) -> bool:
    labelled = any(_release(path, split).exists() for split in ("train", "val"))
    return labelled or (path / "images/100k").is_dir() or (path.name.lower() == "bdd100k" and not holds(path, ""))


def recognises(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return not path.is_file() and (_is_root(path) or _holds_frames(path))
    return _is_label_file(path)


def splits(path: Path, role: Role) -> list[str]:
    if path.suffix.lower() == ".json" or not _is_root(path):
        return []
    order = ["train", "val"] if role == "train" else ["val", "train"]
    return [split for split in order if _release(path, split).exists()] or order


def _labels_and_split(source: Source) -> tuple[Path, str]:
    if source.split and splits(source.path, "test"):
        return _release(source.path, source.split), source.split
    named = re.search(r"train|val|test", source.path.stem.lower())
    return source.path, source.split or (named[0] if named else source.path.stem)


def _image_folder(source: Source) -> Path:
    if source.images:
        return source.images
    labels, split = _labels_and_split(source)
    roots = list(labels.parents)[:4]
    home = next((root.parent for root in roots if root.name == "labels"), labels.parent)
    usual = [root / inner / split for root in (home, *roots) for inner in ("images/100k", "100k")]
    plain = [labels, home / "images" / split, home / "images", labels.parent / "data", labels.parent]
    return next(filter(holds_images, (*usual, *plain)), usual[0])


def pieces(source: Source) -> dict[str, Path]:
    return {"label file": _labels_and_split(source)[0], "image folder": _image_folder(source)}


def images(source: Source) -> list[Path]:
    if source.timeofday:
        raise InputError(f"{source.path}: `timeofday` needs labels, which are never opened for an unlabelled domain.")
    return list_images(_image_folder(source))


def _frames(labels: Path, files: Files, found: Annotations) -> Iterator[tuple[str, _Frame]]:
    """Each frame that can be decoded, and its place for a message."""
    decoder = msgspec.json.Decoder(_Frame, strict=False)
    for file in holds(files.watch(labels), ".json") if labels.is_dir() else [labels]:
        with found.noting(file):
            content = files.json(file, list[msgspec.Raw] | _Wrapped)
            if isinstance(content, _Wrapped) and content.name:
                yield str(file), files.json(file, _Frame)
                continue
            raws = content.frames if isinstance(content, _Wrapped) else content
            if raws and b'"image_id"' in bytes(raws[0]):
                raise InputError(f"{file}: holds a detector's results, not labels. Name the file with the labels.")
            for position, raw in enumerate(raws):
                place = f"{file}, frame {position}"
                with found.noting(place):
                    yield place, decoder.decode(raw)


def read(source: Source, files: Files, found: Annotations) -> None:
    labels, split = _labels_and_split(source)
    found.split = ", ".join(filter(None, (split, source.timeofday)))
    for name in _CLASSES:
        found.declare(name)
    folder = _image_folder(source)
    listed: set[Path] = set()
    times: set[str] = set()
    for place, frame in _frames(labels, files, found):
        with found.noting(place):
            time = (frame.attributes and frame.attributes.timeofday) or "undefined"
            times.add(time)
            if source.timeofday and time.lower() != source.timeofday.lower():
                found.leave_out("images at another time of day")
                listed.add(files.find(folder, frame.name) or folder)
                continue
            image = files.image(folder, frame.name, labels)
            if image in listed:
                raise ValueError(f"{frame.name} has an earlier entry too")
            listed.add(image)
            _add_boxes(found.add_image(image, files.header(image)), frame, found)
    if source.timeofday and times and source.timeofday.lower() not in map(str.lower, times):
        raise InputError(f"{labels}: no frame has timeofday={source.timeofday!r}. Choose from {sorted(times)}.")
    if not found.problems:
        for image in files.images(folder):
            if image not in listed:
                found.warn("images have no entry in the label file, and are left out", image)
    of_2018 = labels.is_dir() or labels.name.startswith("bdd100k_labels")
    if of_2018 or any(name in found.classes for name in _NAMES_OF_2018.values()):
        _use_names_of_2018(found)


def _add_boxes(image: int | None, frame: _Frame, found: Annotations) -> None:
    for label in frame.labels or (frame.frames and frame.frames[0].objects) or ():
        if (box := label.box2d) is None:
            found.leave_out("labels without a box, such as lanes")
            continue
        name, flags = label.category.strip(), label.attributes
        name = name.lower() if name.lower() in (*_CLASSES, *_NAMES_OF_2018.values()) else name
        region = _IGNORE_REGIONS.get(name.lower())
        kind = Kind.CROWD if region or (flags and (flags.crowd or flags.ignored)) else Kind.OBJECT
        found.add_box(image, region or name, (box.x1, box.y1, box.x2, box.y2), kind)


def _use_names_of_2018(found: Annotations) -> None:
    rows, renamed = found.boxes(), dict[str, int]()
    for name, label in found.classes.items():
        kept = renamed.setdefault(_NAMES_OF_2018.get(name, name), label)
        rows["label"][rows["label"] == label] = kept
    found.classes = renamed
