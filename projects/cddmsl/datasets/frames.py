"""A video's frames as picture files in the cache, for an unlabelled set."""

import hashlib
import json
import logging
import math
import sys
from contextlib import closing, suppress
from pathlib import Path

import cv2
from filelock import FileLock

from cddmsl.common.errors import InputError
from cddmsl.common.paths import cache_folder, written_whole
from cddmsl.datasets.video import read_frames, stated_frames

FRAMES_A_SECOND = 2  # Closer frames are nearly the same picture.
MAX_FRAMES = 1000  # For each video, spread over its whole length.
_SLOW_FRAMES = 3000  # Decoding more is a wait that needs explaining.
_JPEG_QUALITY = 95


def frame_files(video: Path, upright: bool = True) -> list[Path]:
    """In order. The first process that asks writes them, and the others wait for it."""
    status = video.stat()
    key = ascii((str(video.resolve()), status.st_size, status.st_mtime_ns, upright, FRAMES_A_SECOND, MAX_FRAMES))
    folder = cache_folder() / "frames" / hashlib.sha256(key.encode()).hexdigest()[:32]
    index = folder / "frames.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            with suppress(OSError, ValueError):
                files = [folder / name for name in json.loads(index.read_text())]
                if all(file.is_file() for file in files):
                    return files
            files = _write_frames(video, upright, folder)
            with written_whole(index) as partial:
                partial.write_text(json.dumps([file.name for file in files]))
            return files
    except OSError as error:
        raise InputError(
            f"{video}: its frames cannot be kept in {folder} ({error.strerror}). Set XDG_CACHE_HOME to another folder."
        ) from None


def _write_frames(video: Path, upright: bool, folder: Path) -> list[Path]:
    with closing(read_frames(video)) as frames:
        fps = next(frames).fps
    stated = stated_frames(video)
    every = max(1, round(fps / FRAMES_A_SECOND), math.ceil(stated / MAX_FRAMES))
    if stated > _SLOW_FRAMES:
        print(f"Taking frames from {video}. This is done only once.", file=sys.stderr)
    files: list[Path] = []
    try:
        for frame in read_frames(video, every, upright):
            if frame.number % every:
                continue
            files.append(folder / f"{video.stem[:50]}_{frame.number:06}.jpg")
            with written_whole(files[-1]) as partial:
                partial.write_bytes(
                    cv2.imencode(".jpg", frame.pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].data
                )
            if len(files) > MAX_FRAMES:  # The header understated the length.
                for file in files[1::2]:
                    file.unlink()
                files, every = files[::2], every * 2
    except InputError as error:
        if not files:
            raise
        logging.getLogger(__name__).warning("%s Its other frames are used.", error)
    return files
