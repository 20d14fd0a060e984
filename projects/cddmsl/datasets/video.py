"""Reading the frames of videos, animations and TIFF files with several pages."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import ImageSequence

from cddmsl.common.errors import InputError
from cddmsl.datasets.headers import tiff_pages
from cddmsl.datasets.images import decode, is_video, open_image, refusing_damage, require_size
from cddmsl.datasets.pixels import Frame, as_bgr, pil_values

_PAGES_A_SECOND = 2.0  # Slow enough to look at, in a drawn copy.


def has_frames(path: Path) -> bool:
    """Whether the file is a video, or a picture file with several frames."""
    if path.suffix.lower() in (".gif", ".webp", ".tif", ".tiff"):
        with suppress(InputError):  # Decoding reports it.
            return stated_frames(path) > 1
        with suppress(InputError), refusing_damage(path):  # A TIFF with a damaged later page is no single picture.
            return any(tiff_pages(path))
    return is_video(path.name)


def stated_frames(path: Path) -> int:
    """By the header, or 0."""
    if is_video(path.name):
        from cddmsl.datasets import ffmpeg

        return ffmpeg.stated_frames(path)
    with refusing_damage(path):
        if pages := list(tiff_pages(path)):
            return len(pages)
        with open_image(path) as image:
            return getattr(image, "n_frames", 1)


def read_frames(path: Path, every: int = 1, upright: bool = True) -> Generator[Frame, None, None]:
    """Frames 0, `every`, ..., turned as a player shows them if `upright`. Damage raises after the last good frame."""
    if is_video(path.name):
        from cddmsl.datasets import ffmpeg

        yield from ffmpeg.read_frames(path, every, upright)
        return
    with refusing_damage(path):
        if not (pages := list(tiff_pages(path))):
            yield from _animation_frames(path, every)
        for number, page in list(enumerate(pages))[::every]:
            require_size(path, page.width, page.height)
            yield Frame(decode(path, page=page), path, number, number / _PAGES_A_SECOND, _PAGES_A_SECOND)


def _animation_frames(path: Path, every: int) -> Iterator[Frame]:
    with open_image(path) as image:
        milliseconds = 0.0
        for number, frame in enumerate(ImageSequence.Iterator(image)):
            require_size(path, *frame.size)
            frame.load()  # WebP states a frame's duration only then.
            duration = frame.info.get("duration") or 100  # As in browsers.
            if number % every == 0:
                yield Frame(as_bgr(pil_values(frame), rgb=True), path, number, milliseconds / 1000, 1000 / duration)
            milliseconds += duration
