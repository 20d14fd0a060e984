"""Notice label files that no reader opened, whatever their format."""

import re
from collections.abc import Collection
from pathlib import Path

from cddmsl.datasets.formats.files import head
from cddmsl.datasets.images import fold, is_image, walk

_TEXT = (".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".txt")
_BOXES = re.compile(
    rb"bndbox|bbox|box2d|bounding_?box|x_?min|rectanglelabels|<annotation|\"(shapes|points|regions|annotations)\""
    rb"|([ ,;\t\"]{1,4}-?[\d.][-+\d.e]{0,24}){4}",
    re.IGNORECASE,
)


def unread_labels(folder: Path, opened: Collection[str] = ()) -> list[Path]:
    """Text files at any depth that look like boxes or have an image's name, but for those in `opened`."""
    listed = [parent / name for parent, names in walk(folder) for name in names if not name.startswith(".")]
    stems = {fold(file.stem) for file in listed if is_image(file.name)}
    texts = [file for file in listed if file.suffix.lower() in _TEXT and str(file) not in opened]
    labels = [file for file in texts if fold(file.stem) in stems or _BOXES.search(head(file).replace(b"\0", b""))]
    return sorted(labels + [file for file in listed if file.suffix.lower() in (".tfrecord", ".record")])
