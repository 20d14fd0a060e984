"""A video's frames as picture files in the cache, for an unlabelled set."""

import logging
import math
import sys
from pathlib import Path

from cddmsl.common.cache import CacheEntry, file_stamp
from cddmsl.common.errors import InputError
from cddmsl.datasets.images import encode
from cddmsl.datasets.video import read_frames, stated_frames

FRAMES_A_SECOND = 2  # Closer frames are nearly the same picture.
MAX_FRAMES = 1000  # For each video, spread over its whole length.
_SLOW_FRAMES = 3000  # Decoding more is a wait that needs explaining.


def frame_files(video: Path, upright: bool = True) -> list[Path]:
    """In order. The first process that asks writes them, and the others wait for it."""
    entry = CacheEntry("frames", str(video.resolve()), file_stamp(video), upright, FRAMES_A_SECOND, MAX_FRAMES)
    try:
        return sorted(entry.folder(lambda folder: _write_frames(video, upright, folder)).iterdir())
    except OSError as error:
        raise InputError(
            f"{video}: its frames cannot be kept in {entry.path} ({error.strerror}). Change XDG_CACHE_HOME."
        ) from None


def _write_frames(video: Path, upright: bool, folder: Path) -> None:
    fps, stated = next(read_frames(video)).fps or 0, stated_frames(video)
    every = max(1, round(fps / FRAMES_A_SECOND), math.ceil(stated / MAX_FRAMES))
    if stated > _SLOW_FRAMES:
        print(f"Taking frames from {video}. This is done only once.", file=sys.stderr)
    files: list[Path] = []
    try:
        for frame in read_frames(video, every, upright):
            if (frame.number or 0) % every:
                continue
            files.append(folder / f"{video.stem[:50]}_{frame.number:06}.jpg")
            encode(frame.pixels, files[-1])
            if len(files) > MAX_FRAMES:  # The header understated the length.
                for file in files[1::2]:
                    file.unlink()
                files, every = files[::2], every * 2
    except InputError as error:
        if not files:
            raise
        logging.getLogger(__name__).warning("%s Its other frames are used.", error)
