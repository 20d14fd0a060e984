"""YOLO text labels as Ultralytics and Roboflow lay them out, described by a `data.yaml`."""

from pathlib import Path

import msgspec
import yaml

from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, child, holds
from cddmsl.datasets.formats.source import Role, Source, first_existing, tidy
from cddmsl.errors import InputError

NAME = "YOLO"
OPTIONS = ("split",)
MAX_YAML_BYTES = 1 << 20
_MARGIN = 0.5  # Fractions may overshoot the image a little; values far outside are pixels.


class _Description(msgspec.Struct):
    names: list[str] | dict[int, str] = []
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    valid: str | list[str] = ""
    test: str | list[str] = ""
    kpt_shape: list[int] = []

    def entries(self, split: str | None) -> list[str]:
        value = {"train": self.train, "val": self.val or self.valid, "test": self.test}.get(split or "", "")
        return [entry for entry in ([value] if isinstance(value, str) else value) if entry not in ("", "null", "~")]


def _description_file(path: Path) -> Path:
    names = ("data.yaml", "data.yml", "dataset.yaml")
    return first_existing(path / name for name in names) if path.is_dir() else path


def recognises(path: Path) -> bool:
    return _description_file(path).is_file() if path.is_dir() else path.suffix.lower() in (".yaml", ".yml")


def _describe(path: Path, files: Files) -> _Description:
    file = _description_file(path)
    try:
        # This loader keeps every value a string, so the classes `no`, `on` and `007` keep their names.
        content = yaml.load(files.text(file, MAX_YAML_BYTES), yaml.BaseLoader)
        return msgspec.convert(content, _Description, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"{file}: is not a YOLO description: {' '.join(str(error).split())}. Correct it.") from None
    except RecursionError:
        raise InputError(f"{file}: is nested too deeply to be a YOLO description.") from None


def splits(path: Path, role: Role) -> list[str]:
    if not path.exists():
        return []
    description = _describe(path, Files())
    order = ("train", "val", "test") if role == "train" else ("val", "test", "train")
    if present := [split for split in order if description.entries(split)]:
        return present
    raise InputError(f"{path}: names no images. Add a line such as `train: images/train`.")


def _places(source: Source, description: _Description) -> list[Path]:
    """The split's image folders and lists."""
    here = _description_file(source.path).parent
    root = Path(description.path.replace("\\", "/")).expanduser()
    if not (entries := [entry.replace("\\", "/") for entry in description.entries(source.split)]):
        raise InputError(f"{source.path}: has no split {source.split!r}. It has {splits(source.path, 'train')}.")
    # `path` often belongs to another machine, and Roboflow writes `../train/images` for a folder beside the file.
    return [
        tidy(first_existing([here / root / e, here / e, here / e.removeprefix("../"), here.parent / root / e]))
        for e in entries
    ]


def pieces(source: Source) -> dict[str, Path]:
    if not source.path.exists():
        return {"description": source.path}
    places = _places(source, _describe(source.path, Files()))
    return {f"image folder or list{f' {n}' if n > 1 else ''}": place for n, place in enumerate(places, 1)}


def _listed(source: Source, description: _Description, files: Files, found: Annotations) -> list[Path]:
    listed = set()
    for place in _places(source, description):
        if place.is_dir():
            listed.update(files.images(place))
            continue
        lines = files.lines(place)
        folder = files.image_folder([place.parent, source.path.parent, place.parent.parent], lines, place)
        for line in lines:
            with found.noting(place):
                listed.add(tidy(files.image(folder, line, place)))
    return sorted(listed)


def images(source: Source) -> list[Path]:
    files, found = Files(), Annotations(source.exif)
    listed = _listed(source, _describe(source.path, files), files, found)
    if found.problems:
        raise InputError(*found.problems)
    return listed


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
    folders = {folder: _label_folder(folder) for folder in {image.parent for image in listed}}
    used = set()
    for image in listed:
        file, number = None, None
        with found.noting(image):
            number = found.add_image(image, files.header(image))
        with found.noting(image):
            if not (file := files.find(folders[image.parent], f"{image.stem}.txt", (".txt",))):
                found.warn("images have no label file, and count as images without objects", image)
                continue
            if file in used:
                raise InputError(f"{file}: could belong to {image.name} or another image with that stem. Keep one.")
            used.add(file)
            for position, line in enumerate(files.text(file).splitlines(), 1):
                if words := line.partition("#")[0].split():
                    with found.noting(f"{file}, line {position}"):
                        name, (x1, y1, x2, y2) = _parse(words[:5] if description.kpt_shape else words, names)
                        if number is not None:
                            width, height = found.sizes[number]
                            found.add_box(number, name, (x1 * width, y1 * height, x2 * width, y2 * height))
    if all(place.is_dir() for place in _places(source, description)):
        for file in sorted({file for folder in folders.values() for file in holds(folder, ".txt")} - used):
            if file.name != "classes.txt":
                found.warn("label files have no image, and are left out", file)


def _parse(words: list[str], names: dict[int, str]) -> tuple[str, tuple[float, float, float, float]]:
    """The class, and `x1 y1 x2 y2` in fractions of the image."""
    try:
        label, *values = map(float, words)
    except ValueError:
        raise ValueError(f"{' '.join(words)[:60]!r} is not numbers with decimal points, parted by spaces") from None
    if not label.is_integer() or int(label) not in names:
        raise ValueError(f"the class number {words[0]} is not in `names`, which has {min(names)} to {max(names)}")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"has {len(words)} values, but a line is `class x y width height`, or a class and a polygon")
    if not all(-_MARGIN <= value <= 1 + _MARGIN for value in values):
        raise ValueError("coordinates must be fractions of the image's size, from 0 to 1")
    name = names[int(label)].strip()
    if len(values) > 4:
        return name, (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    x, y, width, height = values
    return name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
