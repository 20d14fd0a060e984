"""Keep what a reader found, for as long as the files that it looked at stay the same."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from cddmsl.common.paths import cache_folder, written_whole
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, stamp


class _Entry(msgspec.Struct):
    stamps: dict[str, int]
    annotations: Annotations


def cached(key: str, read: Callable[[Files], Annotations]) -> Annotations:
    """`read`'s result. A cache that is damaged or cannot be written only costs time."""
    # Another installation may read the same files differently.
    path = cache_folder() / "annotations" / hashlib.sha256(ascii((__file__, key)).encode()).hexdigest()[:32]
    with suppress(OSError, zlib.error, msgspec.DecodeError):
        entry = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()), type=_Entry)
        if all(stamp(name) == known for name, known in entry.stamps.items()):
            return entry.annotations
    files = Files()
    # So may this one, after an upgrade.
    for module in Path(__file__).parent.rglob("*.py"):
        files.watch(module)
    annotations = read(files)
    annotations.label_files = files.opened
    annotations.finish()
    if not annotations.problems:
        with suppress(OSError, UnicodeError), written_whole(path) as partial:
            # Level 0 stores the bytes as they are, with a checksum.
            partial.write_bytes(zlib.compress(msgspec.msgpack.encode(_Entry(files.stamps, annotations)), 0))
    return annotations
