"""YOLO text labels as Ultralytics and Roboflow lay them out, described by a `data.yaml`."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
import yaml

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.darknet import read_rows
from cddmsl.datasets.formats.files import child, head, holds
from cddmsl.datasets.formats.places import best_folders, find_image_folder
from cddmsl.datasets.formats.reader import Entry, Reader
from cddmsl.datasets.formats.source import Role, tidy
from cddmsl.datasets.formats.splits import ordered, split_in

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


def _label_folder(folder: Path) -> Path:
    """The same place under `labels` as the images have under `images`; else beside the images."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images":
            labels = child(parent.parent, "labels") / folder.relative_to(parent)
            return labels if labels.is_dir() or not holds(folder, ".txt") else folder
    return folder


class Ultralytics(Reader):
    name = "YOLO"

    @cached_property
    def _file(self) -> Path:
        if not self.path.is_dir():
            return self.path
        usual = child(self.path, "data.yaml", "data.yml", "dataset.yaml")
        others = holds(self.path, ".yaml") + holds(self.path, ".yml")
        return usual if usual.exists() else next((f for f in others if re.search(rb"(?m)^names *:", head(f))), usual)

    @cached_property
    def _description(self) -> _Description:
        try:
            # This loader keeps every value a string, so the classes `no`, `on` and `007` keep their names.
            content = yaml.load(self.files.text(self._file, MAX_YAML_BYTES), yaml.BaseLoader)
            content = msgspec.convert(content, dict[str, Any])
            return msgspec.convert(content | {"splits": _splits_in(content)}, _Description, strict=False)
        except (yaml.YAMLError, msgspec.ValidationError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{self._file}: is not a YOLO description: {cause}. Correct it.") from None
        except RecursionError:
            raise InputError(f"{self._file}: is nested too deeply to be a YOLO description.") from None

    def recognises(self) -> bool:
        return self._file.is_file() if self.path.is_dir() else self.path.suffix.lower() in (".yaml", ".yml")

    def splits(self, role: Role) -> list[str]:
        if not self.path.exists():
            return []
        if present := ordered(self._description.splits, role):
            return present
        raise InputError(f"{self.path}: names no images. Add a line such as `train: images/train`.")

    def _places(self) -> list[Path]:
        """The split's image folders and lists."""
        here, places = self._file.parent, []
        root = Path(self._description.path.replace("\\", "/")).expanduser()
        for written in self.in_split(self._description.splits):
            name = written.replace("\\", "/")
            # `path` often belongs to another machine. Roboflow writes `../train/images` for a folder beside the file.
            tried = [here / root / name, here / name, here / name.removeprefix("../"), here.parent / root / name]
            places.append(tidy(next(filter(Path.exists, [*tried, child(here, name)]), tried[0])))
        return places

    @cached_property
    def pieces(self) -> dict[str, Path]:
        if not self.path.exists():
            return {"description": self.path}
        # Images that are not where the description says may still be found by their label files.
        needed = [place for place in self._places() if place.exists() or not _label_folder(place).is_dir()]
        pieces = {f"image folder or list{f' {n}' if n > 1 else ''}": place for n, place in enumerate(needed, 1)}
        return pieces | ({"folder of the option `images`": self.source.images} if self.source.images else {})

    def _listed(self) -> dict[Path, Path]:
        """The split's images, sorted, and the label file or label folder of each."""
        here, given, files = self._file.parent, self.source.images, self.files
        label_folder = cache(_label_folder)
        listed: dict[Path, Path] = {}
        for place in self._places():
            if place.is_file():
                names, own = files.lines(place), here / "labels" / place.stem
                labels = own if own.exists() or not own.parent.exists() else own.parent
                homes = [] if given else best_folders([place.parent, here, place.parent.parent], names, files)
                images = list(self.named_images(homes[0], names, place).values()) if homes else []
            else:
                images = self.list_images(place) if place.is_dir() and not given else []
                labels = label_folder(place)
                names = [] if images else [n for n in files.stems_below(labels, ".txt") if Path(n).name != "classes"]
            listed |= {image: label_folder(image.parent) for image in map(tidy, images)}
            if names and not images:
                # The images are not where the description says, so their names lead to their labels.
                folder = find_image_folder(self, labels, names)
                for name, image in self.named_images(folder, names, place if place.is_file() else labels).items():
                    label_file = files.find(labels, f"{name.removesuffix(image.suffix)}.txt", (".txt",))
                    listed[tidy(image)] = label_file or labels
        return dict(sorted(listed.items()))

    def find_images(self) -> list[Path]:
        return list(self._listed())

    def read(self) -> None:
        declared, found = self._description.names, self.found
        names = dict(sorted(declared.items()) if isinstance(declared, dict) else enumerate(declared))
        if not names:
            raise InputError(f"{self.path}: names no classes. Add a line such as `names: [car, person]`.")
        found.declare(names.values())
        found.split = str(self.split)

        listed, used = self._listed(), set()
        for image, labels in listed.items():
            with found.noting(image):
                file = labels if labels.is_file() else self.files.find(labels, f"{image.stem}.txt", (".txt",))
                if file in used:
                    raise InputError(f"{file}: could belong to {image.name} or another image with that stem. Keep one.")
                if file:
                    used.add(file)
                    shapes = read_rows(self, file, names, pose=bool(self._description.kpt_shape))
                    self.add(Entry(image.name, shapes, in_fractions=True), image, file)
                elif other := self.files.find(labels, image.stem, (".xml", ".json")):
                    found.warn("label files are not YOLO text files; they and their images are left out", other)
                else:
                    found.warn("images have no label file, and count as images without objects", image)
                    self.add(Entry(image.name, []), image, labels)
        if all(place.is_dir() for place in self._places()):
            spare = {file for folder in set(listed.values()) for file in holds(folder, ".txt")} - used
            found.warn("label files have no image, and are left out", *sorted(f for f in spare if f.stem != "classes"))
