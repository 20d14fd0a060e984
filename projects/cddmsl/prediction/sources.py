"""Finding images and videos, and decoding them ahead of the model."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.datasets.images import LARGE_PIXELS, UNREAD, decode, image_size, is_video, sift, walk
from cddmsl.datasets.video import has_frames, read_frames
from cddmsl.prediction.pictures import Picture, to_bgr
from cddmsl.prediction.results import Frame

Prepared = TypeVar("Prepared")
THREADS = min(4, os.cpu_count() or 1)  # For reading, and as many for writing. Each holds one picture.


def several(inputs: Picture | Iterable[Picture]) -> Iterable[Picture]:
    return [inputs] if isinstance(inputs, str | Path | Image.Image | np.ndarray) else inputs


def find_files(inputs: Iterable[Path], problems: list[str], videos: bool = True) -> list[Path]:
    """The given files, and what the given folders hold at any depth."""
    files: list[Path] = []
    for given in inputs:
        with collect_problems(problems):
            if not given.exists():
                raise InputError(f"{given} does not exist. Check the path.")
            if not (found := _in_folder(given, videos, problems) if given.is_dir() else [given]):
                raise InputError(f"{given} holds no image{' or video' if videos else ''}.")
            files += found
    return files


def _in_folder(folder: Path, videos: bool, problems: list[str]) -> list[Path]:
    images, unread = sift(listed := list(walk(folder)))
    if unread:
        problems.append(f"{folder}: {len(unread):,} {UNREAD}. The first is {unread[0]}.")
    return sorted(images + [parent / name for parent, names in listed for name in names if videos and is_video(name)])


class Reader:
    """Turns inputs into frames. A bad input is added to `problems`, and the next one follows.

    Args:
        every: Take each video's frames 0, `every`, ...
        rgb: Arrays are RGB, not BGR.
        exif: Turn images and videos as their metadata says.
    """

    def __init__(self, every: int = 1, rgb: bool = False, exif: bool = True) -> None:
        if not (isinstance(every, int) and every >= 1):
            raise InputError(f"`every` is {every!r}. Give a whole number from 1.")
        self.every, self.rgb, self.exif = every, rgb, exif
        self.problems: list[str] = []

    def read(
        self, inputs: Iterable[Picture], prepare: Callable[[np.ndarray], Prepared]
    ) -> Generator[tuple[Frame, Prepared], None, None]:
        """Each frame in order, with what `prepare` made of its pixels. Threads work ahead of the caller."""

        def load(source: Frame | Path) -> tuple[Frame, Prepared] | None:
            with collect_problems(self.problems):
                frame = Frame(decode(source, self.exif), source) if isinstance(source, Path) else source
                return frame, prepare(frame.pixels)
            return None

        def load_unless_large(source: Frame | Path) -> tuple[Frame, Prepared] | Path | None:
            with collect_problems(self.problems):
                if isinstance(source, Path) and math.prod(image_size(source)) > LARGE_PIXELS:
                    return source
                return load(source)
            return None

        # The feeder takes the inputs in turn, which for a video means decoding it.
        with ThreadPoolExecutor(THREADS) as pool, ThreadPoolExecutor(1) as feeder:
            tasks = (pool.submit(load_unless_large, source) for source in self._sources(inputs))
            coming = deque(feeder.submit(next, tasks, None) for _ in range(THREADS))
            while task := coming.popleft().result():
                coming.append(feeder.submit(next, tasks, None))
                if isinstance(loaded := task.result(), Path):
                    loaded = load(loaded)  # A large picture is decoded in its turn, so that memory holds few.
                if loaded:
                    yield loaded
                del loaded

    def _sources(self, inputs: Iterable[Picture]) -> Iterator[Frame | Path]:
        """Image files stay paths, because several can be decoded at once."""
        for given in inputs:
            if not isinstance(given, str | Path):
                with collect_problems(self.problems):
                    yield Frame(to_bgr(given, self.rgb, self.exif))
                continue
            for file in find_files([Path(given).expanduser()], self.problems):
                if not has_frames(file):
                    yield file
                    continue
                with collect_problems(self.problems):
                    yield from read_frames(file, self.every, self.exif)
