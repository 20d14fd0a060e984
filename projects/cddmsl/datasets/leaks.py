"""Find test images that are also used for training."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_HEAD_BYTES = 8192


def shared_images(training: Iterable[Path], testing: Iterable[Path]) -> list[tuple[Path, Path]]:
    """(training file, test file) for each training file that has a test file's bytes, whatever their names.

    Files are compared by size, then by their first bytes, and only then in full, so few are read. A re-encoded or
    resized copy is not found.
    """

    @cache
    def digest(path: Path, count: int) -> bytes:
        with path.open("rb") as file:
            return hashlib.sha256(file.read(count)).digest()

    suspects: list[dict[Path, object]] = [
        {path: path.stat().st_size for path in paths} for paths in (training, testing)
    ]
    for count in (_HEAD_BYTES, -1):
        common = set(suspects[0].values()) & set(suspects[1].values())
        suspects = [
            {path: (key, digest(path, count)) for path, key in side.items() if key in common} for side in suspects
        ]
    tested = {key: path for path, key in reversed(suspects[1].items())}
    return [(path, tested[key]) for path, key in suspects[0].items() if key in tested]


def leak_problems(training: Iterable[Path], testing: Iterable[Path]) -> list[str]:
    return [
        f"{trained} is trained on, but it is the same picture as the test image {tested}. Remove one of them."
        for trained, tested in shared_images(training, testing)
    ]
