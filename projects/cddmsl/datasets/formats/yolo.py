"""YOLO text labels as Ultralytics and Roboflow lay them out, described by a `data.yaml`."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import yaml

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.darknet import read_rows
from cddmsl.datasets.formats.files import Files, child, head, holds
from cddmsl.datasets.formats.geometry import scaled
from cddmsl.datasets.formats.places import best_folders, find_image_folder
from cddmsl.datasets.formats.source import Role, Source, first_existing, tidy
from cddmsl.datasets.formats.splits import ordered, split_in
from cddmsl.datasets.images import walk

NAME = "YOLO"
OPTIONS = ("split", "images")
MAX_YAML_BYTES = 1 << 20


class _Description(msgspec.Struct):
    names: list[str] | dict[int, str] = []
    path: str = ""
    kpt_shape: list[int] = []
    splits: dict[str, list[str]] = {}


def _splits_in(content: dict[str, Any]) -> dict[str, Any]:
    """CVAT writes a key for each of the user's subsets, whatever its name."""
    splits: dict[str, Any] = {}
    for key, value in content.items():
        entries = [e for e in (value if isinstance(value, list) else [value]) if e not in ("", "null", "~")]
        if entries and (split_in(key) == key or (key != "names" and value == f"{key}.txt")):
            splits.setdefault(split_in(key), []).extend(entries)
    return splits


def _description_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    usual = child(path, "data.yaml", "data.yml", "dataset.yaml")
    others = (file for file in holds(path, ".yaml") + holds(path, ".yml") if re.search(rb"(?m)^names *:", head(file)))
    return usual if usual.exists() else next(others, usual)


def recognises(path: Path) -> bool:
    return _description_file(path).is_file() if path.is_dir() else path.suffix.lower() in (".yaml", ".yml")


def _describe(path: Path, files: Files) -> _Description:
    file = _description_file(path)
    try:
        # This loader keeps every value a string, so the classes `no`, `on` and `007` keep their names.
        content = yaml.load(files.text(file, MAX_YAML_BYTES), yaml.BaseLoader)
        content = msgspec.convert(content, dict[str, Any])
        return msgspec.convert(content | {"splits": _splits_in(content)}, _Description, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"{file}: is not a YOLO description: {' '.join(str(error).split())}. Correct it.") from None
    except RecursionError:
        raise InputError(f"{file}: is nested too deeply to be a YOLO description.") from None


def splits(path: Path, role: Role) -> list[str]:
    if not path.exists():
        return []
    if present := ordered(_describe(path, Files()).splits, role):
        return present
    raise InputError(f"{path}: names no images. Add a line such as `train: images/train`.")


def _places(source: Source, description: _Description) -> list[Path]:
    """The split's image folders and lists."""
    here = _description_file(source.path).parent
    root = Path(description.path.replace("\\", "/")).expanduser()
    if not (entries := [entry.replace("\\", "/") for entry in description.splits.get(source.split or "", ())]):
        raise InputError(f"{source.path}: has no split {source.split!r}. It has {splits(source.path, 'train')}.")
    # `path` often belongs to another machine, and Roboflow writes `../train/images` for a folder beside the file.
    return [
        tidy(
            first_existing(
                [here / root / e, here / e, here / e.removeprefix("../"), here.parent / root / e, child(here, e)]
            )
        )
        for e in entries
    ]


def pieces(source: Source) -> dict[str, Path]:
    if not source.path.exists():
        return {"description": source.path}
    places = _places(source, _describe(source.path, Files()))
    # Images that are not where the description says may still be found by their label files.
    needed = [place for place in places if place.exists() or not _label_folder(place).is_dir()]
    found = {f"image folder or list{f' {n}' if n > 1 else ''}": place for n, place in enumerate(needed, 1)}
    return found | ({"folder of the option `images`": source.images} if source.images else {})


def _listed(source: Source, description: _Description, files: Files, found: Annotations) -> dict[Path, Path]:
    """The split's images, sorted, and the label file or label folder of each."""
    here, listed = _description_file(source.path).parent, {}
    for place in _places(source, description):
        if place.is_file():
            names, labels = files.lines(place), first_existing([here / "labels" / place.stem, here / "labels"])
            homes = [] if source.images else best_folders([place.parent, here, place.parent.parent], names, files)
        elif not source.images and place.is_dir() and (present := files.images(place)):
            folders = {folder: _label_folder(folder) for folder in {image.parent for image in present}}
            listed.update({image: folders[image.parent] for image in present})
            continue
        else:
            labels, homes = _label_folder(place), []
            texts = [f for sub, _ in walk(labels) for f in holds(files.watch(sub), ".txt") if f.name != "classes.txt"]
            names = [str(file.relative_to(labels).with_suffix("")) for file in texts]
        if not names:
            continue
        folder = homes[0] if homes else find_image_folder(labels, names, source.images, files, found)
        label_folder = cache(_label_folder)
        for name in names:
            with found.noting(place):
                image = tidy(files.image(folder, name, place if place.is_file() else labels))
                moved = None if homes else files.find(labels, f"{name.removesuffix(image.suffix)}.txt", (".txt",))
                listed[image] = label_folder(image.parent) if homes else moved or labels
    return dict(sorted(listed.items()))


def images(source: Source) -> list[Path]:
    files, found = Files(), Annotations(source.exif)
    listed = _listed(source, _describe(source.path, files), files, found)
    if found.problems:
        raise InputError(*found.problems)
    return list(listed)


def _label_folder(folder: Path) -> Path:
    """The same place under `labels` as the images have under `images`; else beside the images."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images":
            labels = child(parent.parent, "labels") / folder.relative_to(parent)
            return labels if labels.is_dir() or not holds(folder, ".txt") else folder
    return folder


def read(source: Source, files: Files, found: Annotations) -> None:
    description = _describe(source.path, files)
    found.split = str(source.split)
    declared = description.names
    names = dict(sorted(declared.items()) if isinstance(declared, dict) else enumerate(declared))
    if not names:
        raise InputError(f"{source.path}: names no classes. Add a line such as `names: [car, person]`.")
    for name in names.values():
        found.declare(name.strip())

    listed = _listed(source, description, files, found)
    used = set()
    for image, labels in listed.items():
        file, shapes = None, []
        with found.noting(image):
            file = labels if labels.is_file() else files.find(labels, f"{image.stem}.txt", (".txt",))
            if file in used:
                raise InputError(f"{file}: could belong to {image.name} or another image with that stem. Keep one.")
            if file:
                used.add(file)
                shapes = read_rows(file, names, files, found, pose=bool(description.kpt_shape))
            elif other := files.find(labels, image.stem, (".xml", ".json")):
                found.warn("label files are not YOLO text files; they and their images are left out", other)
                continue
            else:
                found.warn("images have no label file, and count as images without objects", image)
        with found.noting(image):
            header = files.header(image)
            added = found.add_image(image, header)
            for name, box, _ in shapes:
                found.add_box(added, name, scaled(box, *header.size(source.exif)))
    if all(place.is_dir() for place in _places(source, description)):
        for file in sorted({file for folder in set(listed.values()) for file in holds(folder, ".txt")} - used):
            if file.name != "classes.txt":
                found.warn("label files have no image, and are left out", file)
