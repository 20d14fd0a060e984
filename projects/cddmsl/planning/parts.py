"""The sets of a plan under their names in the config."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cddmsl.common.names import ClassList
from cddmsl.datasets import sets
from cddmsl.datasets.formats.annotations import FITS_STORED_PIXELS
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.images import read_header
from cddmsl.datasets.records import Record
from cddmsl.datasets.sets import ImageSet

Spec = dict[str, Any]

_LISTED = 12
_SAYS_NOTHING = re.compile(
    r"(_?annotations.*|data(set)?|instances.*|imagesets|main|(jpeg)?images|labels|train(val|ing)?\d*"
    r"|val(id(ation)?)?\d*|test|result|obj|classes|default)",
    re.IGNORECASE,
)


@dataclass
class Part:
    """Of the images that `spec` describes, `images` are the ones in use. `notes` are shown if the part is used."""

    name: str
    spec: Spec
    images: list[Path]
    records: list[Record] = field(default_factory=list)
    only: bool = False
    without: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, spec: Spec, records: list[Record], only: bool = False) -> "Part":
        return cls(name, spec, [record.image for record in records], records, only)

    def leave_out(self, images: Collection[Path]) -> None:
        self.without += [image for image in self.images if image in images]
        self.images = [image for image in self.images if image not in images]
        self.records = [record for record in self.records if record.image not in images]


def load(spec: Spec, role: Role, classes: ClassList | None = None) -> tuple[Spec, ImageSet]:
    """The set and its spec, which gains `exif=False` if every turned photo was labelled on its stored pixels."""
    loaded = sets.load_set(spec, role, classes)
    if loaded.exif and (stored := set(loaded.warnings.get(FITS_STORED_PIXELS, ()))):
        headers = (read_header(record.image) for record in loaded.records if str(record.image) not in stored)
        if all(header.size(True) == header.size(False) for header in headers):
            return load(spec | {"exif": False}, role, classes)
    return spec, loaded


def listing(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED + 8 else ""
    return ", ".join(names[:_LISTED] if rest else names) + rest


def named(specs: Iterable[Spec]) -> dict[str, Spec]:
    """Each set is named after the nearest telling part of its path: `day` for day/annotations/train.json."""
    found: dict[str, Spec] = {}
    for spec in specs:
        path = Path(spec["path"])
        parts = [path.name if path.is_dir() else path.stem, *(parent.name for parent in path.parents)]
        name = next((part for part in parts if part and not _SAYS_NOTHING.fullmatch(part)), "set")
        # Results count a test domain as seen if an unlabelled set has its name.
        found[unused(re.sub(r"(?<=.)[-_ ]unlabell?ed$", "", name).strip("_") or "set", found)] = spec
    return found


def unused(name: str, taken: Collection[str]) -> str:
    return next(new for new in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if new not in taken)
