"""What the label formats share: a job adds to the labels in a folder, and replaces only those that nobody changed."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from cddmsl.common.errors import InputError
from cddmsl.common.output_folder import OutputFolder
from cddmsl.prediction.results import Detections, Frame

IMAGES, HISTORY = Path("images"), Path(".predict-history.json")


class History(defaultdict[str, dict[str, Any]]):
    """What earlier jobs noted about an output folder, by subject."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder, file = folder, folder.path / HISTORY
        try:
            super().__init__(dict, json.loads(file.read_bytes()) if file.is_file() else {})
        except (ValueError, TypeError):
            raise InputError(f"{file} is damaged. Delete it: the pictures and labels will stay.") from None

    def save(self) -> None:
        with self.folder.writing(HISTORY, replace=True) as partial:
            partial.write_text(json.dumps(self))


def digest(labels: Any) -> str:
    return hashlib.sha256(json.dumps(labels, sort_keys=True).encode()).hexdigest()[:16]


def new_ids(taken: Iterable[Any], first: int = 1) -> Iterator[int]:
    """Numbers above those in use, which other tools may have written as text or as floats."""
    ids = (str(number).removesuffix(".0") for number in taken)
    return count(max((int(number) + 1 for number in ids if number.isdecimal()), default=first))


def label_rows(frame: Frame, found: Detections) -> Iterator[tuple[str, float, float, float, float, float]]:
    """`name, score, x, y, width, height`, inside the picture. Label tools refuse boxes without area."""
    boxes = found.boxes.astype(float).clip(0, frame.pixels.shape[1::-1] * 2).round(2).tolist()
    for (x1, y1, x2, y2), score, name in zip(boxes, found.scores.tolist(), found.labels.tolist(), strict=True):
        if x2 > x1 and y2 > y1:
            yield name, score, x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)


class Labels(ABC):
    """An `image` is a picture's name below `IMAGES`, with forward slashes. Nothing is written before `add`.

    Attributes:
        predicted: A digest of each picture's labels as they were written.
        names: The classes in the file, by number.
        numbers: The number under which each of the detector's classes is written.
    """

    file: Path  # The one that a user opens.
    is_data_set = True  # Then the undrawn pictures lie in `IMAGES`.

    def __init__(self, history: History, classes: Sequence[str]) -> None:
        self.folder, self.classes, self.path = history.folder, classes, history.folder.path / self.file
        self.predicted, self.numbers = history[f"pictures in {self.file}"], history[f"classes in {self.file}"]
        self.names: dict[Any, str] = {}
        if not self.path.exists():
            self.predicted.clear()
            self.numbers.clear()
        self._read()

    def is_corrected(self, image: str) -> bool:
        """Whether the user has changed, removed or written this picture's labels."""
        return self._present_digest(image) != self.predicted.get(image)

    def _read(self) -> None:
        try:
            self._parse()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, yaml.YAMLError) as error:
            raise InputError(
                f"{self.path} cannot be added to, because it is no longer in its format ({type(error).__name__}: "
                f"{' '.join(str(error).split())}). Correct it, or choose another --out."
            ) from None

    def _add_classes(self, first: int) -> dict[int, str]:
        """Give every class a number, and return the new ones. A class that the user renamed keeps its number."""
        renamed = {name: n for name, n in self.numbers.items() if self.names.get(n, name) not in self.numbers}
        known = renamed | {name: number for number, name in self.names.items()}
        new = dict(zip(new_ids(self.names, first), (name for name in self.classes if name not in known), strict=False))
        known |= {name: number for number, name in new.items()}
        self.numbers |= {name: known[name] for name in self.classes}
        self.names |= new
        return new

    @abstractmethod
    def _parse(self) -> None:
        """Load `file`, which may be absent."""

    @abstractmethod
    def _present_digest(self, image: str) -> str | None:
        """Of the picture's labels as they are on the disk, or None if it is not there."""

    @abstractmethod
    def add(self, frame: Frame, found: Detections, image: str) -> None:
        """Add a picture, unless the user has corrected it."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the files, after at least one picture. The user may have changed them while the job ran."""
