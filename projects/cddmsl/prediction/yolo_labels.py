"""A YOLO data set: `data.yaml`, a list of the pictures, and a label file for each."""

from collections.abc import Sequence
from itertools import count, filterfalse
from os.path import relpath
from pathlib import Path

import yaml

from cddmsl.common.errors import InputError
from cddmsl.prediction.labels import IMAGES, History, Labels, digest, label_rows
from cddmsl.prediction.results import Detections, Frame

LABELS = Path("labels")
_LIST = "train.txt"
_VALIDATION = ("val", "valid", "validation")


def _text(file: Path) -> str:
    """Empty for a missing file. Bytes that are not UTF-8 survive being written back."""
    return file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else ""


class Yolo(Labels):
    """Earlier classes keep their numbers, and the user's splits stay. New pictures join the training list.

    `data.yaml` has no `path`, so Ultralytics looks beside it, from any working directory.
    """

    file = Path("data.yaml")

    def __init__(self, history: History, classes: Sequence[str]) -> None:
        super().__init__(history, classes)
        self._new: list[Path] = []
        labels = self.folder.path / LABELS
        if not self.path.exists():
            if any(labels.rglob("*.txt")):
                raise InputError(
                    f"{self.path} is missing, so the classes of the files in {labels} are unknown. "
                    "Put it back, or choose another --out."
                )
            self.folder.require_free([Path(_LIST)])
        if not labels.exists():
            self.predicted.clear()

    def _parse(self) -> None:
        text = _text(self.path) or f"{{names: [], train: {_LIST}, val: {_LIST}}}"
        self._description = {**yaml.safe_load(text)}
        names = yaml.load(text, yaml.BaseLoader)["names"]  # This loader leaves `no` and `007` as they are.
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        self.names = {int(number): name.strip() for number, name in pairs}
        root = self.folder.path / str(self._description.get("path") or "")
        self._root = (root if root.is_dir() else self.folder.path).resolve()

    def _update(self, **changes: object) -> None:
        comments = [f"{line}\n" for line in _text(self.path).splitlines() if line.lstrip().startswith("#")]
        self._description |= {"names": self.names, **changes}
        if "nc" in self._description:
            self._description["nc"] = len(self.names)
        text = "".join(comments) + yaml.safe_dump(self._description, allow_unicode=True, sort_keys=False)
        with self.folder.writing(self.file, replace=True) as partial:
            partial.write_text(text, encoding="utf-8")

    def _label_file(self, image: str) -> Path:
        return LABELS / Path(image).with_suffix(".txt")

    def _present_digest(self, image: str) -> str | None:
        """A renamed class is a correction too."""
        if not (file := self.folder.path / self._label_file(image)).exists():
            return None
        rows = [line.split() for line in _text(file).splitlines() if line.strip()]
        return digest([[self.names.get(int(first)) if first.isdecimal() else first, *rest] for first, *rest in rows])

    def add(self, frame: Frame, found: Detections, image: str) -> None:
        if self._add_classes(0):  # Before the first label, so that no number is ever without its name.
            self._update()
        is_new = image not in self.predicted
        if not self.is_corrected(image):
            height, width = frame.pixels.shape[:2]
            with self.folder.writing(self._label_file(image), replace=True) as partial, partial.open("w") as text:
                for name, _, x, y, w, h in label_rows(frame, found):
                    shares = ((x + w / 2) / width, (y + h / 2) / height, w / width, h / height)
                    print(self.numbers[name], *(f"{share:.6f}" for share in shares), file=text)
            self.predicted[image] = self._present_digest(image) or ""
        if is_new:  # An earlier picture stays in the list where the user has put it, or in none.
            self.predicted.setdefault(image, "")
            self._new.append(IMAGES / image)

    def finish(self) -> None:
        self._read()
        out = self.folder.path.resolve()
        places = [self._root / entry for split in ("train", *_VALIDATION, "test") for entry in self._entries(split)]
        listed = {place.resolve() for place in places}
        for file in listed.copy():
            listed |= {file.parent / line.strip().replace("\\", "/") for line in _text(file).splitlines() if line}
        missing = [image for image in self._new if listed.isdisjoint([out / image, *(out / image).parents])]
        if missing:
            name = self._training_list(out)
            lines = [*_text(out / name).splitlines(), *(f"./{image.as_posix()}" for image in missing)]
            with self.folder.writing(name, replace=True) as partial:
                partial.write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")
        if not any(map(self._entries, _VALIDATION)):  # Ultralytics refuses a set without it.
            self._update(val=self._description.get("train"))

    def _entries(self, split: str) -> list[str]:
        value = self._description.get(split) or []
        return list(map(str, value if isinstance(value, list) else [value]))

    def _training_list(self, out: Path) -> Path:
        """A list that `train` names in the output folder. If the user left none, a new one is added to `train`."""
        for entry in self._entries("train"):
            if (file := (self._root / entry).resolve()).parent == out and file.suffix.lower() == ".txt":
                return Path(file.name)
        file = next(filterfalse(Path.exists, (out / f"train~{number}.txt" for number in count(2))))
        self._update(train=[*self._entries("train"), Path(relpath(file, self._root)).as_posix()])
        return Path(file.name)
