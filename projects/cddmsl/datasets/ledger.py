"""Recognising the files that `predict` wrote, so that they are never taken for photos."""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

LEDGER = ".written-by-predict"  # Lines of JSON: [relative name, size, mtime_ns].


class PredictedFiles:
    """What to leave out while listing `root`. `is_media` tells the names of pictures and videos.

    Drawn copies are always left out. The rest of an output folder is a data set, which counts unless it lies below
    `root`, where it would repeat the photos.
    """

    def __init__(self, root: Path, is_media: Callable[[str], bool]) -> None:
        self._root, self._is_media, self._unwanted_in = root.resolve(), is_media, cache(self._unwanted)

    def without(self, folder: Path, names: list[str]) -> list[str]:
        """The other names in `folder`, which is a resolved path."""
        for out in (folder, *folder.parents):
            if unwanted := self._unwanted_in(out):
                inside = folder.relative_to(out)
                names = [name for name in names if not _has_size(folder / name, unwanted.get(inside / name))]
        return names

    def _unwanted(self, out: Path) -> dict[Path, set[int]]:
        sizes = _written(out)
        if self._root in out.parents:
            return sizes
        only_drawn = [name for name in sizes if not self._is_media(name.name)] == [Path("detections.json")]
        media = (name for name in sizes if self._is_media(name.name))
        return {name: sizes[name] for name in media if only_drawn or name.parts[0] != "images"}


def _written(out: Path) -> dict[Path, set[int]]:
    """The sizes that each file has had. Times are not compared, since copying a folder changes them."""
    sizes = defaultdict(set)
    with suppress(OSError):
        for line in (out / LEDGER).read_text(errors="replace").splitlines():
            with suppress(ValueError, TypeError):  # A killed job may leave half a line.
                name, size, _ = json.loads(line)
                sizes[Path(name)].add(size)
    return sizes


def _has_size(file: Path, sizes: set[int] | None) -> bool:
    return sizes is not None and file.lstat().st_size in sizes
