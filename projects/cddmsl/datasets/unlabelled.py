"""Unlabelled images that are trained on themselves, and not only as a source of style."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from mmdet.registry import DATASETS

from cddmsl.datasets import sets
from cddmsl.datasets.records import Record
from cddmsl.datasets.twins import Picture, Twins


def unlabelled_records(spec: Mapping) -> list[Record]:
    """A record without a size or boxes for each image of a set's training split."""
    no_boxes = (np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, np.uint8))
    return [Record(image, (0, 0), *no_boxes) for image in sets.unlabelled_images(spec)]


class UnlabelledPairs:
    """One domain's pictures, each with a twin. The constructor opens no file, and no label is ever opened.

    Args:
        images: `path` and the other keys of a set.
        twins: A `Twins` type: the labelled domain's look for the reverse direction, or `AugmentedTwins`.
    """

    records: Sequence[Record] = ()
    images: Sequence[Path] = ()

    def __init__(self, images: Mapping, twins: Mapping) -> None:
        self.spec, self.exif = images, images.get("exif", True)
        self.twins: Twins = DATASETS.build(dict(twins))

    def missing(self) -> list[str]:
        return sets.missing(self.spec, "train", labelled=False) + self.twins.missing()

    def prepare(self, labelled: Sequence[Picture]) -> None:
        self.records = unlabelled_records(self.spec)
        self.twins.prepare([(record, self.exif) for record in self.records])
        self.images = [*(record.image for record in self.records), *self.twins.images]
