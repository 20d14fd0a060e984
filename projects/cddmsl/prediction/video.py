"""Writing a drawn video."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np


class VideoWriter:
    """H.264 in MP4, which browsers play. The first frame sets the size."""

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        self._size = first.shape[1::-1]
        self._file = av.open(str(path.absolute()), "w", "mp4")
        rate = Fraction(max(fps, 0.001)).limit_denominator(1001)
        self._stream = self._file.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "20"})
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in self._size)  # It needs even sides.
        codec.colorspace = 6  # BT.601, by which the frames are converted. Players would guess.
        codec.thread_type = "AUTO"

    def write(self, pixels: np.ndarray) -> None:
        """`pixels` is (H, W, 3) uint8 BGR."""
        width, height = self._size
        if pixels.shape[1::-1] != self._size:
            pixels = cv2.resize(pixels, self._size)
        even = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        try:
            self._file.mux(self._stream.encode(av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), "bgr24")))
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror) from None

    def close(self) -> bool:
        """Whether the file holds every frame."""
        try:
            with self._file:
                self._file.mux(self._stream.encode())
        except av.FFmpegError:
            return False
        return True
