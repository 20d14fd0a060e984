"""Unlabelled images that are trained on themselves, and not only as a source of style."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from mmdet.registry import DATASETS

from cddmsl.datasets import sets
from cddmsl.datasets.records import Record
from cddmsl.datasets.twins import Picture, Twins


class UnlabelledPairs:
    """One domain's pictures, each with a twin. The constructor opens no file, and no label is ever opened.

    Args:
        images: `path` and the other keys of a set.
        twins: A `Twins` type: the labelled domain's look for the reverse direction, or `AugmentedTwins`.
    """

    records: Sequence[Record] = ()

    def __init__(self, images: Mapping, twins: Mapping) -> None:
        self.spec, self.exif = images, images.get("exif", True)
        self.twins: Twins = DATASETS.build(dict(twins))

    def missing(self) -> list[str]:
        return sets.missing(self.spec, "train", labelled=False) + self.twins.missing()

    def prepare(self, labelled: Sequence[Picture]) -> None:
        no_boxes = (np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, np.uint8))
        self.records = [Record(image, (0, 0), *no_boxes) for image in sets.unlabelled_images(self.spec)]
        self.twins.prepare([(record, self.exif) for record in self.records])

    @property
    def images(self) -> list[Path]:
        return [*(record.image for record in self.records), *self.twins.images]
