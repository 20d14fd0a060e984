"""An output folder that takes batch after batch, and in which nothing of the user's is ever replaced."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from uuid import uuid4

from filelock import FileLock, Timeout

from cddmsl.common.errors import InputError
from cddmsl.common.paths import written_whole
from cddmsl.datasets.ledger import LEDGER

_HISTORY, _LOCK = ".predict-history.json", ".predict-lock"


def _entry(name: Path, file: Path) -> str:
    status = file.lstat()
    return json.dumps([name.as_posix(), status.st_size, status.st_mtime_ns])


class OutputFolder:
    """Lists each file that it writes in `LEDGER`. Names are relative to `path`. Threads may share it.

    Attributes:
        written: Every name that earlier jobs wrote.
        sources: For each folder of copies, the digest and the path of the input that each name belongs to.
        predicted: For each label file, a digest of each picture's labels as they were written.
    """

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Give a folder for the results.")
        self.path, self._ledger, self._lock = path, path / LEDGER, Lock()
        self._own: set[str] = set()
        self.written: set[Path] = set()
        self.sources: dict[str, dict[str, list[str]]] = {}
        self.predicted: dict[str, dict[str, str]] = {}

    def is_new(self) -> bool:
        return not any((self.path / name).exists() for name in (LEDGER, _HISTORY, _LOCK))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait until no other job writes here, and read what the earlier ones did."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            print(f"Another predict is writing to {self.path}. This one starts when it has finished.", flush=True)
            held = lock.acquire()
        with held:
            self._read()
            yield

    def _read(self) -> None:
        self._own = set(self._ledger.read_text(errors="replace").splitlines()) if self._ledger.is_file() else set()
        for line in self._own:
            with suppress(ValueError):  # A full disk can cut a line short.
                self.written.add(Path(json.loads(line)[0]))
        if (history := self.path / _HISTORY).is_file():
            try:
                self.sources, self.predicted = json.loads(history.read_bytes())
            except (ValueError, TypeError):
                raise InputError(f"{history} is damaged. Delete it: the pictures and labels will stay.") from None

    def save_history(self) -> None:
        with written_whole(self.path / _HISTORY) as partial:
            partial.write_text(json.dumps([self.sources, self.predicted]))

    def is_foreign(self, name: Path) -> bool:
        """Whether a file of this name exists that predict did not write, or that was changed since."""
        return os.path.lexists(self.path / name) and _entry(name, self.path / name) not in self._own

    def require_free(self, names: Iterable[Path]) -> None:
        """Refuse if writing these files would replace one of the user's."""
        if foreign := list(filter(self.is_foreign, names)):
            more = f" The same holds for {len(foreign) - 1} more." if foreign[1:] else ""
            raise InputError(
                f"{self.path / foreign[0]} would be overwritten, but predict did not write it, or it was changed "
                f"since.{more} Choose another --out, or move it away."
            )

    @contextmanager
    def writing(self, name: Path, replace: bool = False) -> Iterator[Path]:
        """Yield a hidden name with the same suffix, whose file takes its place only if the block ends well.

        With `replace`, the caller has read the present file and answers for keeping the user's changes.
        """
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid4().hex}{name.suffix}")
        try:
            yield partial
            self.require_free([] if replace else [name])
            with self._lock, self._ledger.open("a") as ledger:
                print(_entry(name, partial), file=ledger)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
