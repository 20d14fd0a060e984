"""What prediction takes in and gives back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from cddmsl.datasets.pixels import Frame as Frame


class Detection(NamedTuple):
    box: list[float]
    score: float
    label: str


class Detections(Sequence[Detection]):
    """A list of detections, best first. A slice, a mask or a list of positions gives `Detections` again.

    Attributes:
        boxes: (N, 4) float32, `x1 y1 x2 y2` in the pixels of the picture as displayed.
        scores: (N,) float32.
        labels: (N,) class names.
    """

    def __init__(self, boxes: ArrayLike, scores: ArrayLike, labels: ArrayLike) -> None:
        self.boxes = np.asarray(boxes, np.float32).reshape(-1, 4)
        self.scores = np.asarray(scores, np.float32)
        self.labels = np.asarray(labels, str)

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, index: int) -> Detection: ...

    @overload
    def __getitem__(self, index: slice | list | np.ndarray) -> "Detections": ...

    def __getitem__(self, index: Any) -> "Detection | Detections":
        boxes, scores, labels = self.boxes[index], self.scores[index], self.labels[index]
        if scores.ndim:
            return Detections(boxes, scores, labels)
        return Detection(boxes.tolist(), float(scores), str(labels))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Detections({', '.join(f'{name}={values}' for name, values in self.to_dict().items())})"

    def to_dict(self) -> dict[str, list]:
        """Plain lists, as in `detections.json`."""
        return {"boxes": self.boxes.tolist(), "scores": self.scores.tolist(), "labels": self.labels.tolist()}
