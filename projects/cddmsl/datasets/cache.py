"""Keep what a reader found, for as long as the files that it looked at stay the same."""

from dataclasses import replace
from pathlib import Path

from cddmsl.common.cache import CacheEntry, file_stamp
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.reader import Reader


def read_cached(reader: Reader) -> Annotations:
    source = replace(reader.source, split=reader.split, source=None, only=None, without=None)
    # Another installation may read the same files differently, and so may this one after an upgrade.
    entry = CacheEntry("annotations", __file__, reader.name, source, reader.pieces)
    for module in Path(__file__).parent.rglob("*.py"):
        reader.files.watch(module)
    stored = entry.load(tuple[dict[str, int], Annotations])
    if stored and all(file_stamp(path) == stamp for path, stamp in stored[0].items()):
        return stored[1]
    found = reader.found
    with found.noting(reader.path):
        reader.read()
    found.label_files = reader.files.opened
    found.finish()
    if not found.problems:
        entry.store((reader.files.stamps, found))
    return found
