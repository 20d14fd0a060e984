"""PASCAL VOC and the art sets in its layout: a folder, or one of its split lists."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, child, holds, holds_images, number
from cddmsl.datasets.formats.geometry import rotated
from cddmsl.datasets.formats.places import find_image_folder
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import DEFAULT, ordered, role_of, split_in
from cddmsl.datasets.images import list_images, walk
from cddmsl.datasets.records import Kind

NAME = "VOC"
OPTIONS = ("split", "images")
MAX_XML_BYTES = 4 << 20
_PLACEHOLDERS = "placeholder boxes (1,1,1,1)"
_DIFFICULT = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def recognises(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() == ".txt"
    if child(path, "ImageSets", "JPEGImages").is_dir() and not child(path, "labels").is_dir():
        return True
    return bool(holds(_xml_folder(path), ".xml"))


def _xml_folder(root: Path) -> Path:
    usual = child(root, "Annotations")
    return next((folder for folder in (usual, root, child(root, "labels")) if holds(folder, ".xml")), usual)


def _xml_names(labels: Path, files: Files) -> list[str]:
    """The paths of the XML files below `labels`, without the suffix."""
    found = [file for folder, _ in walk(labels) for file in holds(files.watch(folder), ".xml")]
    return [file.relative_to(labels).with_suffix("").as_posix() for file in found]


def _lists(root: Path) -> dict[str, Path]:
    sets = child(root, "ImageSets")
    return {file.stem: file for folder in (sets, child(sets, "Main")) for file in holds(folder, ".txt")}


def splits(path: Path, role: Role) -> list[str]:
    # Not `car_train`, which lists one class.
    names = [name for name in _lists(path) if split_in(name).lower() == name.lower()]
    roles = set(map(role_of, names))
    if roles - {None} and "train" not in roles and DEFAULT not in names:
        names += [name for name in _lists(path) if not role_of(name)]
    # Without a test list `val` is the test set, and must stay out of training.
    names.sort(key=lambda name: (name.lower() == "trainval") != ("test" in roles))
    return sorted(ordered(names, role), key=lambda name: role == "test" and role_of(name) != "test")


def _root(path: Path) -> Path:
    if path.is_dir():
        return path
    return next((p.parent for p in list(path.parents)[:2] if p.name.lower() == "imagesets"), path.parent)


def pieces(source: Source) -> dict[str, Path]:
    root = _root(source.path)
    found = {} if source.path.is_dir() else {"split list": source.path}
    if source.split and not found:
        lists = {name.lower(): file for name, file in _lists(root).items()}
        found["split list"] = lists.get(source.split.lower(), root / "ImageSets/Main" / f"{source.split}.txt")
    labels = _xml_folder(root)
    pictures = source.images or child(root, "JPEGImages", "images")
    if labels == root and not (source.images or pictures.is_dir()):
        pictures = root
    if not holds_images(pictures) and labels.is_dir() and (names := _xml_names(labels, Files())):
        with suppress(InputError):  # Reading says so.
            pictures = find_image_folder(labels, names, source.images, Files(), Annotations(source.exif))
    return found | {"image folder": pictures, "label folder": labels}


def _identifiers(split_list: Path, folder: Path, files: Files) -> list[str]:
    # The list of a single class has a second column, which says whether the class is present.
    flagged = [(line, re.fullmatch(r"(.+?)\s+(-1|0|1)", line[:4096])) for line in files.lines(split_list)]
    return [match[1] if match and not files.find(folder, line) else line for line, match in flagged]


def images(source: Source) -> list[Path]:
    places, files, found = pieces(source), Files(), Annotations(source.exif)
    folder, split_list = places["image folder"], places.get("split list")
    if not split_list:
        return list_images(folder)
    listed = set()
    for identifier in _identifiers(split_list, folder, files):
        with found.noting(split_list):
            listed.add(files.image(folder, identifier, split_list))
    if found.problems:
        raise InputError(*found.problems)
    return sorted(listed)


def read(source: Source, files: Files, found: Annotations) -> None:
    places = pieces(source)
    folder, labels, split_list = places["image folder"], places["label folder"], places.get("split list")
    found.split = split_list.stem if split_list else "every XML file"
    identifiers = _identifiers(split_list, folder, files) if split_list else _xml_names(labels, files)
    if identifiers and not holds_images(folder):
        folder = find_image_folder(labels, identifiers, source.images, files, found)
    seen = set()
    owners: dict[Path, Path] = {}
    for identifier in identifiers:
        with found.noting(identifier):
            file = files.find(labels, identifier, (".xml",))
            if file is None:
                raise InputError(f"{labels / identifier}.xml: is missing, but {split_list} names it. Add or unlist it.")
            if file in seen:
                found.leave_out("repeated lines of the split list")
            else:
                seen.add(file)
                _read_file(file, file.relative_to(labels), folder, owners, files, found)
    if not split_list and not found.problems:
        for image in sorted(set(map(str, files.images(folder))) - set(found.images)):
            found.warn("images have no XML file, and are left out", image)
    found.classes = dict(sorted(found.classes.items(), key=lambda item: item[0].casefold()))
    if found.left_out.get(_PLACEHOLDERS, 0) > len(found.boxes()):
        found.problems.append(
            f"{split_list or source.path}: most boxes are the placeholder 1,1,1,1, as in the art sets' `extra` lists. "
            "Use this list as unlabelled images only."
        )


def _number(parent: Element, tag: str) -> float:
    return number(parent.findtext(tag), tag)


def _read_file(
    file: Path, inner: Path, folder: Path, owners: dict[Path, Path], files: Files, found: Annotations
) -> None:
    """`inner` is the file's path in the label folder. `owners` holds the XML file of each image so far."""
    root, added = Element("annotation"), None
    with found.noting(file):
        root = files.xml(file, MAX_XML_BYTES)
        if root.tag.lower() != "annotation" and root.find("object") is None:
            raise InputError(f"{file}: is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    with found.noting(file):
        stem, named = str(inner.with_suffix("")), root.findtext("filename", "").strip()
        image = files.find(folder, stem) or (named and files.find(folder, named)) or files.image(folder, stem, file)
        if owners.setdefault(image, file) != file:
            raise InputError(f"{file}: labels {image}, as {owners[image]} does. Add its own image, or remove it.")
        width, height = (_number(root, t) if root.findtext(t, "").strip() else 0 for t in ("size/width", "size/height"))
        added = found.add_image(image, files.header(image), (width, height))
    for position, item in enumerate(root.iterfind("object"), 1):
        with found.noting(f"{file}, object {position}"):
            name, difficult = (item.findtext(tag, "").strip() for tag in ("name", "difficult"))
            x1, y1, x2, y2 = (_number(item, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
            if not name:
                raise ValueError("has no name")
            if difficult.lower() not in _DIFFICULT:
                raise ValueError(f"difficult must be 0 or 1, not {difficult[:40]!r}")
            if x1 == y1 == x2 == y2 == 1:
                found.leave_out(_PLACEHOLDERS)
            else:
                # VOC counts pixels from 1 and includes the last one.
                kind = Kind.DIFFICULT if _DIFFICULT[difficult.lower()] else Kind.OBJECT
                degrees = number(item.findtext("attributes/attribute[name='rotation']/value") or 0, "rotation")
                found.add_box(added, name, rotated((x1 - 1, y1 - 1, x2, y2), degrees), kind)
