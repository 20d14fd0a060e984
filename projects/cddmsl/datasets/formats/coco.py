"""COCO JSON, or a folder that holds one such file."""

import re
from pathlib import Path

import msgspec

from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, holds, holds_images
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.images import list_images
from cddmsl.datasets.records import Kind
from cddmsl.errors import InputError

NAME = "COCO"
OPTIONS = ("images",)
_Id = int | float | str


class _Image(msgspec.Struct):
    id: _Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str | int


class _Object(msgspec.Struct):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = False
    ignore: bool | float | None = False


class _File(msgspec.Struct):
    # Entries are decoded one by one, so that a bad one does not hide the next.
    images: list[msgspec.Raw]
    categories: list[_Category]
    annotations: list[msgspec.Raw] = []


def _label_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".json" else []
    files = [*holds(path, ".json"), *holds(path / "annotations", ".json")]
    return [file for file in files if re.search("instances|annotations|coco", file.name.lower())]


def recognises(path: Path) -> bool:
    return bool(_label_files(path))


def splits(path: Path, role: Role) -> list[str]:
    return []


def _label_file(path: Path) -> Path:
    first, *others = _label_files(path)
    if others:
        raise InputError(f"{path}: holds several label files. Name one, such as {first}.")
    return first


def _image_folders(source: Source) -> list[Path]:
    if source.images:
        return [source.images]
    file = _label_file(source.path)
    here, above = file.parent, file.parent.parent
    # The split's own folder comes first, since two splits may use the same file names.
    words = [file.stem, *reversed(re.split(r"[_.-]", file.stem))]
    own = [
        f for w in words if w for root in (here, above) for f in (root / "images" / w, root / w / "images", root / w)
    ]
    usual = [here / "images", here, here / "data", above / "images", here / "JPEGImages", above / "JPEGImages", above]
    return [*filter(Path.is_dir, own), *usual]


def pieces(source: Source) -> dict[str, Path]:
    file, folders = _label_file(source.path), _image_folders(source)
    # File names may hold folders, so only reading them can tell. The images are surely absent if nothing else is near.
    home = file.parent.parent if file.parent.name.lower().startswith(("ann", "label")) else file.parent
    near = any(entry.is_dir() and entry != file.parent for entry in holds(home, ""))
    if source.images or not (near or any(map(holds_images, folders))):
        return {"label file": file, "image folder": folders[0]}
    return {"label file": file}


def images(source: Source) -> list[Path]:
    folders = _image_folders(source)
    return list_images(next(filter(holds_images, folders), folders[0]))


def _key(identifier: _Id) -> str:
    """1, 1.0 and "1" are the same id."""
    return str(identifier).removesuffix(".0")


def read(source: Source, files: Files, found: Annotations) -> None:
    path = _label_file(files.watch(source.path))
    found.split = path.name
    content = files.json(path, _File)

    names: dict[str, str] = {}
    for category in sorted(content.categories, key=lambda c: (len(_key(c.id)), _key(c.id))):
        name = str(category.name).strip()
        found.declare(name)
        if not name:
            found.problems.append(f"{path}: the category {category.id} has no name. Give it one.")
        if names.setdefault(_key(category.id), name) != name:
            found.problems.append(f"{path}: two categories have the id {category.id}. Give each its own.")

    entries: dict[str, _Image] = {}
    decoder = msgspec.json.Decoder(_Image, strict=False)
    for position, raw in enumerate(content.images):
        with found.noting(f"{path}, images[{position}]"):
            entry = decoder.decode(raw)
            if entries.setdefault(_key(entry.id), entry) != entry:
                raise ValueError(f"another image also has the id {entry.id}")
    numbers = _add_images(entries, source, path, files, found)

    objects = msgspec.json.Decoder(_Object, strict=False)
    for position, raw in enumerate(content.annotations):
        with found.noting(f"{path}, annotations[{position}]"):
            item = objects.decode(raw)
            image, category_id = _key(item.image_id), _key(item.category_id)
            if image not in entries:
                raise ValueError(f"no image has the id {item.image_id}")
            if category_id not in names:
                raise ValueError(f"no category has the id {item.category_id}")
            if image in numbers:
                x, y, width, height = item.bbox
                kind = Kind.CROWD if item.iscrowd or item.ignore else Kind.OBJECT
                found.add_box(numbers[image], names[category_id], (x, y, x + width, y + height), kind)


def _add_images(entries: dict[str, _Image], source: Source, path: Path, files: Files, found: Annotations) -> dict:
    """Return the number in `found` of each id whose image could be opened."""
    numbers: dict[str, int] = {}
    by_file: dict[Path, str] = {}
    with found.noting(path):
        folder = files.image_folder(_image_folders(source), [entry.file_name for entry in entries.values()], path)
        for key, entry in entries.items():
            with found.noting(f"{path}, image {key}"):
                image = files.image(folder, entry.file_name, path)
                first = by_file.setdefault(image, key)
                if first == key:
                    numbers[key] = found.add_image(image, files.header(image), (entry.width or 0, entry.height or 0))
                elif entries[first].file_name != entry.file_name:
                    raise ValueError(f"{entry.file_name} and {entries[first].file_name} both lead to {image}")
                elif first in numbers:
                    found.warn("images are listed under two ids; their boxes are merged", image)
                    numbers[key] = numbers[first]
    return numbers
