"""PASCAL VOC and the art sets in its layout: a folder, or one of its split lists."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.files import child, holds, holds_images, number
from cddmsl.datasets.formats.geometry import CORNERS, rotated
from cddmsl.datasets.formats.places import find_image_folder
from cddmsl.datasets.formats.reader import Entry, Reader, Shape
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.formats.splits import DEFAULT, ordered, role_of, split_in
from cddmsl.datasets.records import Kind

MAX_XML_BYTES = 4 << 20
_PLACEHOLDERS = "placeholder boxes (1,1,1,1)"
_DIFFICULT = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def _lists(root: Path) -> dict[str, Path]:
    sets = child(root, "ImageSets")
    return {file.stem: file for folder in (sets, child(sets, "Main")) for file in holds(folder, ".txt")}


class Voc(Reader):
    name = "VOC"

    @cached_property
    def _root(self) -> Path:
        if self.path.is_dir():
            return self.path
        return next((p.parent for p in self.path.parents[:2] if p.name.lower() == "imagesets"), self.path.parent)

    @cached_property
    def _labels(self) -> Path:
        usual = child(self._root, "Annotations")
        return next((f for f in (usual, self._root, child(self._root, "labels")) if holds(f, ".xml")), usual)

    def recognises(self) -> bool:
        if not self.path.is_dir():
            return self.path.suffix.lower() == ".txt"
        laid_out = child(self.path, "ImageSets", "JPEGImages").is_dir() and not child(self.path, "labels").is_dir()
        return laid_out or bool(holds(self._labels, ".xml"))

    def splits(self, role: Role) -> list[str]:
        # Not `car_train`, which lists one class.
        names = [name for name in _lists(self.path) if split_in(name).lower() == name.lower()]
        roles = set(map(role_of, names))
        if roles - {None} and "train" not in roles and DEFAULT not in names:
            names += [name for name in _lists(self.path) if not role_of(name)]
        # Without a test list `val` is the test set, and must stay out of training.
        names.sort(key=lambda name: (name.lower() == "trainval") != ("test" in roles))
        return sorted(ordered(names, role), key=lambda name: role == "test" and role_of(name) != "test")

    @cached_property
    def pieces(self) -> dict[str, Path]:
        root, labels = self._root, self._labels
        listed = {} if self.path.is_dir() else {"split list": self.path}
        if self.split and not listed:
            lists = {name.lower(): file for name, file in _lists(root).items()}
            listed["split list"] = lists.get(self.split.lower(), root / "ImageSets/Main" / f"{self.split}.txt")
        folder = self.source.images or child(root, "JPEGImages", "images")
        if labels == root and not (self.source.images or folder.is_dir()):
            folder = root
        if not holds_images(folder) and labels.is_dir() and (names := self.files.stems_below(labels, ".xml")):
            with suppress(InputError):  # Reading says so.
                folder = find_image_folder(self, labels, names)
        return listed | {"image folder": folder, "label folder": labels}

    def _identifiers(self, split_list: Path, folder: Path) -> list[str]:
        # The list of a single class has a second column, which says whether the class is present.
        flagged = [(line, re.fullmatch(r"(.+?)\s+(-1|0|1)", line[:4096])) for line in self.files.lines(split_list)]
        return [match[1] if match and not self.files.find(folder, line) else line for line, match in flagged]

    def find_images(self) -> list[Path]:
        folder, split_list = self.pieces["image folder"], self.pieces.get("split list")
        if not split_list:
            return self.list_images(folder)
        return sorted(set(self.named_images(folder, self._identifiers(split_list, folder), split_list).values()))

    def read(self) -> None:
        folder, split_list = self.pieces["image folder"], self.pieces.get("split list")
        labels, found = self._labels, self.found
        found.split = split_list.stem if split_list else "every XML file"
        identifiers = self._identifiers(split_list, folder) if split_list else self.files.stems_below(labels, ".xml")
        if identifiers and not holds_images(folder):
            folder = find_image_folder(self, labels, identifiers)
        seen = set()
        for identifier in identifiers:
            with found.noting(written := f"{labels / identifier}.xml"):
                if not (file := self.files.find(labels, identifier, (".xml",))):
                    raise InputError(f"{written}: is missing, but {split_list} names it. Add it or remove the line.")
                if file in seen:
                    found.leave_out("repeated lines of the split list")
                else:
                    seen.add(file)
                    self._read_file(file, folder)
        if not split_list:
            self.warn_of_unlabelled(self.list_images(folder), "XML file")
        found.classes = dict(sorted(found.classes.items(), key=lambda item: item[0].casefold()))
        if found.left_out.get(_PLACEHOLDERS, 0) > len(found.boxes()):
            found.problems.append(
                f"{split_list or self.path}: most boxes are the placeholder 1,1,1,1, as in the art sets' `extra` "
                "lists. Use this list as unlabelled images only."
            )

    def _read_file(self, file: Path, folder: Path) -> None:
        root, files = self.files.xml(file, MAX_XML_BYTES), self.files
        if root.tag.lower() != "annotation" and root.find("object") is None:
            raise InputError(f"{file}: is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
        shapes = list(self.found.parsed(root.iterfind("object"), self._shape, lambda n: f"{file}, object {n + 1}"))
        stem, named = str(file.relative_to(self._labels).with_suffix("")), root.findtext("filename", "").strip()
        image = files.find(folder, stem) or (named and files.find(folder, named)) or files.image(folder, stem, file)
        width, height = (number(root.findtext(tag, "").strip() or 0, tag) for tag in ("size/width", "size/height"))
        self.add(Entry(stem, shapes, (width, height)), image, file)

    def _shape(self, item: Element) -> Shape | None:
        name, difficult = (item.findtext(tag, "").strip() for tag in ("name", "difficult"))
        if (corners := item.find("bndbox")) is None:
            raise ValueError("has no bndbox")
        x1, y1, x2, y2 = (number(corners.findtext(tag), tag) for tag in CORNERS)
        if not name:
            raise ValueError("has no name")
        if difficult.lower() not in _DIFFICULT:
            raise ValueError(f"difficult must be 0 or 1, not {difficult[:40]!r}")
        if x1 == y1 == x2 == y2 == 1:
            self.found.leave_out(_PLACEHOLDERS)
            return None
        degrees = number(item.findtext("attributes/attribute[name='rotation']/value") or 0, "rotation")
        box = rotated((x1 - 1, y1 - 1, x2, y2), degrees)  # VOC counts pixels from 1 and includes the last one.
        return Shape(name, box, Kind.DIFFICULT if _DIFFICULT[difficult.lower()] else Kind.OBJECT)
