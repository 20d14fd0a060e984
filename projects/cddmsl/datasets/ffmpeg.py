"""Reading and writing videos. FFmpeg is slow to import, so this module is imported only for a video."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer

from cddmsl.common.errors import InputError
from cddmsl.datasets.images import require_size, turned
from cddmsl.datasets.pixels import Frame, as_bgr

_USUAL_FPS = 30.0  # For files that state no believable rate.
_SLACK_SECONDS = 0.5  # Many containers only estimate their length.
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # EXIF's number for each anticlockwise turn.
_UNREADABLE = "is damaged, unfinished, only sound or not a video. Copy it again or remove it."


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        # Absolute, since FFmpeg would take `cam:1.mp4` for an address.
        with av.open(str(path.absolute())) as container:
            if not isinstance(stream := container.streams.best("video"), av.VideoStream):
                raise InputError(f"{path}: {_UNREADABLE}")
            if stream.codec_context is None:
                raise InputError(f"{path}: FFmpeg has no decoder for its codec. Convert it to H.264.")
            require_size(path, stream.codec_context.width, stream.codec_context.height)
            yield container, stream
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}).") from None
    except av.FFmpegError:
        raise InputError(f"{path}: {_UNREADABLE}") from None


def _fps(stream: av.VideoStream) -> float:
    return next((float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate and rate < 650), _USUAL_FPS)


def _length(container: InputContainer, stream: av.VideoStream) -> int:
    return stream.frames or max(0, round((container.duration or 0) / av.time_base * _fps(stream)))


def stated_frames(path: Path) -> int:
    with _opened(path) as (container, stream):
        return _length(container, stream)


def _decoded(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
    """None stands for a damaged frame."""
    stream.codec_context.thread_type = "AUTO"
    with suppress(av.FFmpegError):  # The file is cut short, which its stated length shows.
        for packet in container.demux(stream):
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                yield None


def read_frames(path: Path, every: int, upright: bool) -> Iterator[Frame]:
    with _opened(path) as (container, stream):
        stated, fps, codec = _length(container, stream), _fps(stream), stream.codec_context.name
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        last, seconds, lost = -1, 0.0, 0
        for number, frame in enumerate(_decoded(container, stream)):
            if frame is None:
                continue
            lost, last = lost + number - last - 1, number
            seconds = number / fps if frame.time is None else frame.time - start
            if number % every == 0:
                orientation = _ORIENTATIONS.get(frame.rotation % 360, 1) if upright else 1
                yield Frame(turned(_pixels(frame), orientation), path, number, round(seconds, 4), fps)
    if last < 0:
        raise InputError(f"{path}: none of its {codec} frames can be decoded. Copy it again, or convert it to H.264.")
    # No error: a trimmed clip, or one whose sound lasts longer, also states more frames than it shows.
    if stated / fps - max(last / fps, seconds) - 1 / fps > _SLACK_SECONDS:
        message = "%s: ends after %d of about %d frames. It was trimmed, or the file is cut short."
        logging.getLogger(__name__).warning(message, path, last + 1, stated)
    if lost:
        raise InputError(f"{path}: {lost} of its frames are damaged, and were left out. Copy it again.")


def _pixels(frame: av.VideoFrame) -> np.ndarray:
    """Deep grey video holds a sensor's values. Deep colour video is made for display, and uses its whole range."""
    components = frame.format.components
    if len(components) == 1 and components[0].bits > 8:
        return as_bgr(frame.to_ndarray(format="gray16le"))
    layout = "bgra" if any(component.is_alpha for component in components) else "bgr24"
    return as_bgr(frame.to_ndarray(format=layout).copy())  # The decoder may still need its own buffer.


@contextmanager
def _raising_os_errors() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from None


@contextmanager
def video_writer(path: Path, fps: float, height: int, width: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds an (H, W, 3) uint8 BGR frame. The file is H.264 in MP4, which browsers play."""

    @_raising_os_errors()
    def write(pixels: np.ndarray) -> None:
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height))
        even = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), "bgr24")))

    with _raising_os_errors(), av.open(str(path.absolute()), "w", "mp4") as file:
        rate = Fraction(max(fps, 0.001)).limit_denominator(1001)
        stream = file.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2  # It needs even sides.
        codec.colorspace = 6  # BT.601, by which the frames are converted. Players would guess.
        codec.thread_type = "AUTO"
        yield write
        file.mux(stream.encode())
