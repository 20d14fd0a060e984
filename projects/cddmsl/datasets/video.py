"""Reading the frames of videos, animations and TIFF files with several pages."""

import logging
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from PIL import ImageSequence

from cddmsl.common.errors import InputError
from cddmsl.datasets import tiff
from cddmsl.datasets.images import is_video, open_image, refusing_damage, require_size, turned
from cddmsl.datasets.pixels import as_bgr, pil_values

_USUAL_FPS = 30.0  # For files that state no believable rate.
_PAGES_A_SECOND = 2.0  # Slow enough to look at, in a drawn copy.
_SLACK_SECONDS = 0.5  # Many containers only estimate their length.
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # EXIF's number for each anticlockwise turn.


class VideoFrame(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) uint8 BGR.
    number: int  # From 0.
    seconds: float
    fps: float


def has_frames(path: Path) -> bool:
    """Whether the file is a video, or a picture file with several frames."""
    if path.suffix.lower() in (".gif", ".webp", ".tif", ".tiff"):
        with suppress(InputError):  # Decoding reports it.
            return stated_frames(path) > 1
        with suppress(InputError), refusing_damage(path):  # A TIFF with a damaged later page is no single picture.
            return any(tiff.pages(path))
    return is_video(path.name)


def stated_frames(path: Path) -> int:
    """By the header, or 0."""
    if is_video(path.name):
        with _opened(path) as (container, stream):
            return _stated_frames(container, stream)
    with refusing_damage(path):
        if pages := list(tiff.pages(path)):
            return len(pages)
        with open_image(path) as image:
            return getattr(image, "n_frames", 1)


def read_frames(path: Path, every: int = 1, upright: bool = True) -> Generator[VideoFrame, None, None]:
    """Frames 0, `every`, ..., turned as a player shows them if `upright`. Damage raises after the last good frame."""
    if is_video(path.name):
        yield from _video_frames(path, every, upright)
        return
    with refusing_damage(path):
        pages = list(tiff.pages(path))
        yield from _tiff_frames(path, pages, every) if pages else _animation_frames(path, every)


def _tiff_frames(path: Path, pages: list[tiff.Page], every: int) -> Iterator[VideoFrame]:
    content = np.memmap(path, mode="r")
    for number, page in list(enumerate(pages))[::every]:
        require_size(path, page.width, page.height)
        flags = cv2.IMREAD_UNCHANGED if page.transparent else cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
        (values,) = cv2.imdecodemulti(content, flags, None, (page.position, page.position + 1))[1]
        pixels = as_bgr(values)
        yield VideoFrame(~pixels if page.negative else pixels, number, number / _PAGES_A_SECOND, _PAGES_A_SECOND)


def _animation_frames(path: Path, every: int) -> Iterator[VideoFrame]:
    with open_image(path) as image:
        milliseconds = 0.0
        for number, frame in enumerate(ImageSequence.Iterator(image)):
            require_size(path, *frame.size)
            frame.load()  # WebP states a frame's duration only then.
            duration = frame.info.get("duration") or 100  # As in browsers.
            if number % every == 0:
                yield VideoFrame(as_bgr(pil_values(frame), rgb=True), number, milliseconds / 1000, 1000 / duration)
            milliseconds += duration


def _unreadable(path: Path) -> InputError:
    return InputError(f"{path}: is damaged, unfinished, only sound or not a video. Copy it again or remove it.")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        # Absolute, since FFmpeg would take `cam:1.mp4` for an address.
        with av.open(str(path.absolute())) as container:
            if not isinstance(stream := container.streams.best("video"), av.VideoStream):
                raise _unreadable(path)
            if stream.codec_context is None:
                raise InputError(f"{path}: FFmpeg has no decoder for its codec. Convert it to H.264.")
            require_size(path, stream.codec_context.width, stream.codec_context.height)
            yield container, stream
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}).") from None
    except av.FFmpegError:
        raise _unreadable(path) from None


def _fps(stream: av.VideoStream) -> float:
    return next((float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate and rate < 650), _USUAL_FPS)


def _stated_frames(container: InputContainer, stream: av.VideoStream) -> int:
    return stream.frames or max(0, round((container.duration or 0) / av.time_base * _fps(stream)))


def _decoded(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame | None]:
    """None stands for a damaged frame."""
    stream.codec_context.thread_type = "AUTO"
    with suppress(av.FFmpegError):  # The file is cut short, which its stated length shows.
        for packet in container.demux(stream):
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                yield None


def _video_frames(path: Path, every: int, upright: bool) -> Iterator[VideoFrame]:
    with _opened(path) as (container, stream):
        stated, fps, codec = _stated_frames(container, stream), _fps(stream), stream.codec_context.codec.canonical_name
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        last, seconds, lost = -1, 0.0, 0
        for number, frame in enumerate(_decoded(container, stream)):
            if frame is None:
                continue
            lost, last = lost + number - last - 1, number
            seconds = number / fps if frame.time is None else frame.time - start
            if number % every == 0:
                orientation = _ORIENTATIONS.get(frame.rotation % 360, 1) if upright else 1
                yield VideoFrame(turned(_pixels(frame), orientation), number, round(seconds, 4), fps)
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
