"""Scale augmentation that wastes no pixel: several pictures, shrunk, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.datasets.records import Record

_FINEST = 8
_UNEVENNESS = 0.25  # How far a seam may move, as a share of a cell.


@dataclass
class Mosaic:
    """Lays pictures out on a square grid with uneven seams.

    Args:
        grids: Each training image draws one of these as its number of rows and columns. 1 leaves it alone.
        size: The side of the result.
    """

    grids: Sequence[int] = (1,)
    size: int = 768

    def __post_init__(self) -> None:
        if not (isinstance(self.grids, list | tuple) and self.grids and set(self.grids) <= set(range(1, _FINEST + 1))):
            raise InputError(f"mosaic.grids is {self.grids!r}. Give a list of whole numbers from 1 to {_FINEST}.")

    def cells(self, rng: np.random.Generator) -> np.ndarray:
        """(grid * grid, 4) whole `x1 y1 x2 y2` pixels that tile the result."""
        grid = int(rng.choice(self.grids))
        moved = np.arange(1, grid) + rng.uniform(-_UNEVENNESS, _UNEVENNESS, (2, grid - 1))
        across, down = (pairwise([0, *(seams * self.size / grid).astype(int), self.size]) for seams in moved)
        return np.array([(x1, y1, x2, y2) for (x1, x2), (y1, y2) in product(across, down)])

    def paste(self, images: Sequence[np.ndarray], cells: np.ndarray) -> np.ndarray:
        """Stretch (H, W, 3) pictures into their cells."""
        canvas = np.empty((self.size, self.size, 3), np.uint8)
        for image, (x1, y1, x2, y2) in zip(images, cells.tolist(), strict=True):
            canvas[y1:y2, x1:x2] = cv2.resize(image, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA)
        return canvas

    def record(self, records: Sequence[Record], cells: np.ndarray) -> Record:
        """The boxes of `paste`'s result, under the first picture's name."""
        boxes = [
            np.clip(record.boxes / np.tile(record.size, 2), 0, 1) * np.tile(cell[2:] - cell[:2], 2)
            + np.tile(cell[:2], 2)
            for record, cell in zip(records, cells, strict=True)
        ]
        labels, kinds = (np.concatenate([getattr(record, key) for record in records]) for key in ("labels", "kinds"))
        unannotated = tuple(sorted({label for record in records for label in record.unannotated}))
        return Record(records[0].image, (self.size, self.size), np.concatenate(boxes), labels, kinds, unannotated)
