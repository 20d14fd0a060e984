"""The user's sets, under their names in the config."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cddmsl.common.names import ClassList
from cddmsl.common.tensors import listed
from cddmsl.datasets.records import Record

Spec = dict[str, Any]

listing = partial(listed, most=20)


@dataclass
class Part:
    """Of the images that `spec` describes, `records` has those in use. `notes` are shown if the part is used.

    The config lists the images in use if `only` is set, and otherwise those in `without`.
    """

    name: str
    spec: Spec
    records: list[Record]
    notes: list[str] = field(default_factory=list)
    only: bool = False
    without: list[Path] = field(default_factory=list)

    @property
    def images(self) -> list[Path]:
        return [record.image for record in self.records]

    def leave_out(self, images: Collection[Path], reason: str = "") -> None:
        """`reason` ends the note, which begins with the number of images that are left out."""
        removed = [image for image in self.images if image in images]
        self.without += removed
        self.records = [record for record in self.records if record.image not in images]
        if removed and reason:
            self.notes.append(f"{len(removed):,} images, such as {removed[0].name}, {reason}.")


@dataclass
class Survey:
    """`validation` says where the labelled domain's test images come from, and `notes` what else a user should know."""

    classes: ClassList
    aliases: dict[str, str | None]
    unlabelled: list[Part]
    labelled: list[Part] = field(default_factory=list)
    tests: list[Part] = field(default_factory=list)
    validation: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def records_of(parts: Iterable[Part]) -> list[Record]:
    return [record for part in parts for record in part.records]


def images_of(parts: Iterable[Part]) -> list[Path]:
    return [image for part in parts for image in part.images]
