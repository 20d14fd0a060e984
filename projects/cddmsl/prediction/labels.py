"""What the label formats share: a job adds to the labels in a folder, and replaces only those that nobody changed."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cddmsl.prediction.folder import OutputFolder
from cddmsl.prediction.results import Detections, Frame

IMAGES = Path("images")


def digest(labels: Any) -> str:
    return hashlib.sha256(json.dumps(labels, sort_keys=True).encode()).hexdigest()[:16]


def label_rows(frame: Frame, found: Detections) -> Iterator[tuple[str, float, float, float, float, float]]:
    """`name, score, x, y, width, height`, inside the picture. Label tools refuse boxes without area."""
    boxes = found.boxes.astype(float).clip(0, frame.pixels.shape[1::-1] * 2).round(2).tolist()
    for (x1, y1, x2, y2), score, name in zip(boxes, found.scores.tolist(), found.labels.tolist(), strict=True):
        if x2 > x1 and y2 > y1:
            yield name, score, x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)


class Labels(ABC):
    """An `image` is a picture's name below `IMAGES`, with forward slashes. Nothing is written before `add`."""

    file: Path  # The one that a user opens.
    is_data_set = True  # Then the undrawn pictures lie in `IMAGES`.

    def __init__(self, folder: OutputFolder, classes: Sequence[str]) -> None:
        self.folder, self.classes, self.path = folder, list(classes), folder.path / self.file
        self.predicted = folder.predicted.setdefault(self.file.name, {})
        if not self.path.exists():
            self.predicted.clear()

    def is_corrected(self, image: str) -> bool:
        """Whether the user has changed, removed or written this picture's labels."""
        return self._present_digest(image) != self.predicted.get(image)

    @abstractmethod
    def _present_digest(self, image: str) -> str | None:
        """Of the picture's labels as they are on the disk, or None if it is not there."""

    @abstractmethod
    def add(self, frame: Frame, found: Detections, image: str) -> None:
        """The labels of a corrected picture stay as they are."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the files, after at least one picture."""
