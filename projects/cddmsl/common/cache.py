"""The one disk cache. It holds only what can be computed again, so it may be deleted at any time."""

import hashlib
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from cddmsl.common.paths import written_whole

Value = TypeVar("Value")


def file_stamp(path: str | Path) -> int:
    """Changes when a file is written, or a folder gains or loses an entry, even if its modification time is kept."""
    try:
        status = os.stat(path)  # noqa: PTH116 (building a Path would double the cost of a cached start)
    except (OSError, ValueError):
        return 0
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


class CacheEntry:
    """The place of one result of a `kind`. `key` has all that the result depends on, as values with a stable repr."""

    def __init__(self, kind: str, *key: object) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        self.path = home / "cddmsl" / kind / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]

    def load(self, kind: type[Value]) -> Value | None:
        """None if the entry is absent or damaged."""
        with suppress(OSError, zlib.error, msgspec.DecodeError):
            return msgspec.msgpack.decode(zlib.decompress(self.path.read_bytes()), type=kind)
        return None

    def store(self, value: object) -> None:
        """A cache that cannot be written only costs time."""
        with suppress(OSError, UnicodeError), written_whole(self.path) as partial:
            partial.write_bytes(zlib.compress(msgspec.msgpack.encode(value), 0))  # Level 0 only adds a checksum.

    def folder(self, fill: Callable[[Path], None]) -> Path:
        """The entry as a folder of files. The first process that asks runs `fill`, and the others wait for it."""
        from filelock import FileLock  # Slow to import, and `cddmsl check` seldom needs it.

        if not self.path.is_dir():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                if not self.path.is_dir():
                    self._fill(fill)
        return self.path

    def _fill(self, fill: Callable[[Path], None]) -> None:
        partial = self.path.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        try:
            fill(partial)
            partial.rename(self.path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
