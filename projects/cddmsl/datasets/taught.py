"""Unlabelled images that a teacher labels for the joint stage."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cddmsl.datasets import sets
from cddmsl.datasets.records import Record
from cddmsl.datasets.twins import Picture

TAUGHT_SHARE = 0.5


class TaughtImages:
    """One domain. The constructor opens no file, and no label of the set is ever opened.

    Args:
        spec: `path` and the other keys of a set.

    Attributes:
        records: The images in which the teacher found an object.
        size: How many of those the whole domain would give.
    """

    images: Sequence[Path] = ()
    records: Sequence[Record] = ()
    size = 0.0

    def __init__(self, spec: Mapping) -> None:
        self.spec, self.exif = spec, spec.get("exif", True)

    def missing(self) -> list[str]:
        return sets.missing(self.spec, "train", labelled=False)

    def prepare(self, labelled: Sequence[Picture]) -> None:
        self.images = sets.unlabelled_images(self.spec)

    def teach(self, labelled: Sequence[Record]) -> None:
        """Take the teacher's labels for some of `images`. Where it found nothing, it has probably missed something."""
        self.records = [record for record in labelled if len(record.labels)]
        self.size = len(self.images) * len(self.records) / len(labelled)
