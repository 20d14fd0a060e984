"""The one guard for output folders: one job writes at a time, and no file of the user's is replaced."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from uuid import uuid4

from cddmsl.common.errors import InputError


def read_ledger(folder: Path, command: str) -> dict[Path, list[tuple[int, int]]]:
    """For each file that `command` wrote in `folder`, the size and modification time of each version."""
    versions = defaultdict(list)
    with suppress(OSError):
        for line in (folder / f".written-by-{command}").read_text(errors="replace").splitlines():
            with suppress(ValueError, TypeError):  # A killed job may leave half a line.
                name, size, time = json.loads(line)
                versions[Path(name)].append((size, time))
    return versions


def _version(file: Path) -> tuple[int, int]:
    status = file.lstat()
    return status.st_size, status.st_mtime_ns


class OutputFolder:
    """Lists the files that `command` writes in a hidden ledger. Names are relative to `path`. Threads may share it.

    Args:
        lock: The name of the lock file.
    """

    def __init__(self, path: Path, command: str = "cddmsl", lock: str | None = None) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Give a folder for the results.")
        self.path, self.command = path, command
        self.ledger, self.lock = path / f".written-by-{command}", path / (lock or f".{command}-lock")
        self.written = read_ledger(path, command)
        self._appending = Lock()

    @contextmanager
    def locked(self, busy: str | None = None) -> Iterator[None]:
        """Wait until no other job writes here, or with `busy`, raise that message at once.

        A job may enter again while it is inside. The system frees the lock when its process ends, however that happens.
        """
        from filelock import FileLock, Timeout  # It is slow to import, and listing a folder needs no lock.

        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.lock.resolve(), is_singleton=True)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            if busy:
                raise InputError(busy) from None
            print(f"Another {self.command} is writing to {self.path}. This one starts after it.", flush=True)
            held = lock.acquire()
        with held:
            self.written = read_ledger(self.path, self.command)
            yield

    def is_foreign(self, name: Path) -> bool:
        """Whether a file of this name exists that the command did not write, or that was changed since."""
        return os.path.lexists(self.path / name) and _version(self.path / name) not in self.written.get(name, ())

    def require_free(self, names: Iterable[Path]) -> None:
        """Refuse if writing these files would replace one of the user's."""
        if foreign := list(filter(self.is_foreign, names)):
            more = f" The same holds for {len(foreign) - 1} more." if foreign[1:] else ""
            raise InputError(
                f"{self.path / foreign[0]} would be overwritten, but {self.command} did not write it, or it was "
                f"changed since.{more} Choose another --out, or move it away."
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
            version = _version(partial)
            with self._appending, self.ledger.open("a") as ledger:
                print(json.dumps([name.as_posix(), *version]), file=ledger)
                self.written.setdefault(name, []).append(version)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
