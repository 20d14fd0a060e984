"""An output folder in which only predict's own, unchanged files are ever replaced."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from uuid import uuid4

from cddmsl.errors import InputError

LEDGER = ".written-by-predict"


def _entry(name: Path, file: Path) -> str:
    status = file.lstat()
    return json.dumps([name.as_posix(), status.st_size, status.st_mtime_ns])


class OutputFolder:
    """Lists each file that it writes in `LEDGER`. Names are relative to `path`. Threads may share it."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Give a folder for the results.")
        self.path, self._ledger, self._lock = path, path / LEDGER, Lock()
        self._own = set(self._ledger.read_text(errors="replace").splitlines()) if self._ledger.is_file() else set()

    def require_free(self, names: Iterable[Path]) -> None:
        """Refuse if writing these files would replace one of the user's."""
        present = (name for name in names if os.path.lexists(self.path / name))
        if foreign := [name for name in present if _entry(name, self.path / name) not in self._own]:
            more = f" The same holds for {len(foreign) - 1} more." if foreign[1:] else ""
            raise InputError(
                f"{self.path / foreign[0]} would be overwritten, but predict did not write it, or it was changed "
                f"since.{more} Choose another --out, or move it away."
            )

    @contextmanager
    def writing(self, name: Path) -> Iterator[Path]:
        """Yield a hidden name with the same suffix, whose file takes its place only if the block ends well."""
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid4().hex}{name.suffix}")
        try:
            yield partial
            self.require_free([name])
            with self._lock, self._ledger.open("a") as ledger:
                print(_entry(name, partial), file=ledger)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
