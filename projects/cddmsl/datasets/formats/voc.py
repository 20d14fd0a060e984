"""PASCAL VOC and the art sets in its layout: a folder, or one of its split lists."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, child, holds
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.images import list_images
from cddmsl.datasets.records import Kind
from cddmsl.errors import InputError

NAME = "VOC"
OPTIONS = ("split", "images")
MAX_XML_BYTES = 4 << 20
_PLACEHOLDERS = "placeholder boxes (1,1,1,1)"
_DIFFICULT = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def recognises(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() == ".txt"
    return child(path, "ImageSets", "JPEGImages").is_dir() or bool(holds(_xml_folder(path), ".xml"))


def _xml_folder(root: Path) -> Path:
    folder = child(root, "Annotations")
    return root if not folder.is_dir() and holds(root, ".xml") else folder


def _lists(root: Path) -> dict[str, Path]:
    sets = child(root, "ImageSets")
    return {file.stem.lower(): file for folder in (sets, child(sets, "Main")) for file in holds(folder, ".txt")}


def splits(path: Path, role: Role) -> list[str]:
    lists = _lists(path)
    # Without a test list `val` is the test set, and must stay out of training.
    training = ("trainval", "train") if "test" in lists else ("train", "trainval")
    order = (*training, "val", "test") if role == "train" else ("test", "val", *training)
    return [name for name in order if name in lists]


def _root(path: Path) -> Path:
    if path.is_dir():
        return path
    return next((p.parent for p in list(path.parents)[:2] if p.name.lower() == "imagesets"), path.parent)


def pieces(source: Source) -> dict[str, Path]:
    root = _root(source.path)
    found = {} if source.path.is_dir() else {"split list": source.path}
    if source.split and not found:
        found["split list"] = _lists(root).get(source.split.lower(), root / "ImageSets/Main" / f"{source.split}.txt")
    labels, pictures = _xml_folder(root), child(root, "JPEGImages", "images")
    if labels == root and not pictures.is_dir():
        pictures = root
    return found | {"image folder": source.images or pictures, "label folder": labels}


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
    if split_list:
        identifiers = _identifiers(split_list, folder, files)
    else:
        identifiers = [file.stem for file in holds(files.watch(labels), ".xml")]
    seen = set()
    for identifier in identifiers:
        with found.noting(identifier):
            file = files.find(labels, identifier, (".xml",))
            if file is None:
                raise InputError(f"{labels / identifier}.xml: is missing, but {split_list} names it. Add or unlist it.")
            if file in seen:
                found.leave_out("repeated lines of the split list")
            else:
                seen.add(file)
                _read_file(file, folder, files, found)
    if not split_list and not found.problems:
        for image in sorted(set(map(str, files.images(folder))) - set(found.images)):
            found.warn("images have no XML file, and are left out", image)
    found.classes = dict(sorted(found.classes.items(), key=lambda item: item[0].casefold()))
    if found.left_out.get(_PLACEHOLDERS, 0) > len(found.boxes()):
        found.problems.append(
            f"{split_list or source.path}: most boxes are the placeholder 1,1,1,1, as in the art sets' `extra` lists. "
            "Use this list as unlabelled images only."
        )


def _parse(file: Path, files: Files) -> Element:
    try:
        root = ElementTree.fromstring(files.limited(file, MAX_XML_BYTES).read_bytes().lstrip())
    except DefusedXmlException:
        raise InputError(f"{file}: declares XML entities, which are not read. Remove its DOCTYPE.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file}: is not valid XML ({error}). Correct it, and save it as UTF-8.") from None
    if root.tag.lower() != "annotation" and root.find("object") is None:
        raise InputError(f"{file}: is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    return root


def _number(parent: Element, tag: str) -> float:
    text = (parent.findtext(tag) or "").strip()
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{tag} must be a number, not {text[:40]!r}") from None


def _read_file(file: Path, folder: Path, files: Files, found: Annotations) -> None:
    root, number = Element("annotation"), None
    with found.noting(file):
        root = _parse(file, files)
    with found.noting(file):
        named = root.findtext("filename", "").strip()
        image = files.find(folder, file.stem) or (named and files.find(folder, named))
        image = image or files.image(folder, file.stem, file)
        width, height = (_number(root, t) if root.findtext(t, "").strip() else 0 for t in ("size/width", "size/height"))
        number = found.add_image(image, files.header(image), (width, height))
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
            elif number is not None:
                # VOC counts pixels from 1 and includes the last one.
                kind = Kind.DIFFICULT if _DIFFICULT[difficult.lower()] else Kind.OBJECT
                found.add_box(number, name, (x1 - 1, y1 - 1, x2, y2), kind)
