"""Reading and writing video through OpenCV's FFmpeg."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from cddmsl.errors import InputError
from cddmsl.prediction.results import Frame

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv", ".3gp"}
)
_USUAL_FPS = 30.0  # For files that state no believable rate.
_LONGEST_GAP = 300  # Frames
_SLACK_SECONDS = 0.5  # Many containers only estimate their number of frames.


def is_video(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES


def _name_for_opencv(path: Path) -> str:
    """Absolute, since FFmpeg would take `cam:1.mp4` for an address."""
    name = str(path.absolute())
    if os.fsencode(name).decode(errors="replace") != name:
        raise InputError(f"{name!a}: OpenCV opens only videos whose paths are UTF-8. Rename it.")
    return name


@contextmanager
def _capture(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture(_name_for_opencv(path), cv2.CAP_FFMPEG)
    try:
        yield capture
    finally:
        capture.release()


def stated_frames(path: Path) -> int:
    """By the header, or 0."""
    with _capture(path) as capture:
        return max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))


def read_frames(path: Path, every: int = 1, upright: bool = True) -> Iterator[Frame]:
    """Frames 0, `every`, ..., turned as a player shows them if `upright`. Damage raises after the last good frame."""
    with _capture(path) as capture:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, int(upright))
        stated, fps = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        number, last, seconds, lost = -1, -1, 0.0, 0
        # A damaged frame fails just as the end does, so only a long run of failures is the end.
        while (number := number + 1) - last <= _LONGEST_GAP:
            if not capture.grab():
                continue
            lost, last, seconds = lost + number - last - 1, number, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if number % every == 0:
                decoded, pixels = capture.retrieve()
                lost += not decoded
                if decoded:
                    yield Frame(pixels, path, number, round(seconds, 4), fps if 0 < fps < 650 else _USUAL_FPS)
    if last < 0:
        raise InputError(f"{path}: is damaged, unfinished, only sound or not a video. Copy it again or remove it.")
    # No error: a trimmed clip, or one whose sound lasts longer, also states more frames than it shows.
    if fps > 0 and stated / fps - max(last / fps, seconds) - 1 / fps > _SLACK_SECONDS:
        message = "%s: ends after %d of about %d frames. It was trimmed, or the file is cut short."
        logging.getLogger(__name__).warning(message, path, last + 1, stated)
    if lost:
        raise InputError(f"{path}: {lost} of its frames are damaged, and were left out. Copy it again.")


class VideoWriter:
    """MPEG-4, the codec that OpenCV's wheels can write everywhere. The first frame sets the size."""

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        self.path, self.frames = path, 0
        self._size = first.shape[1::-1]
        self._margins = [side % 2 for side in self._size]  # The codec needs even sides, and OpenCV would crop.
        even = [side + side % 2 for side in self._size]
        rate = max(0.01, round(fps, 3 if fps < 65 else 2))  # The codec keeps the rate's numerator in 16 bits.
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        self._writer = cv2.VideoWriter(_name_for_opencv(path), cv2.CAP_FFMPEG, codec, rate, even)

    def write(self, pixels: np.ndarray) -> None:
        """`pixels` is (H, W, 3) uint8 BGR."""
        if pixels.shape[1::-1] != self._size:
            pixels = cv2.resize(pixels, self._size)
        if any(self._margins):
            pixels = cv2.copyMakeBorder(pixels, 0, self._margins[1], 0, self._margins[0], cv2.BORDER_REPLICATE)
        self._writer.write(pixels)
        self.frames += 1

    def close(self) -> bool:
        """Whether the file holds every frame. OpenCV raises nothing when it cannot write."""
        self._writer.release()
        return stated_frames(self.path) == self.frames
