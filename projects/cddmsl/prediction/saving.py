"""Predicting on files, while threads draw, encode and write."""

import errno
import math
import shutil
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.datasets.images import is_portable
from cddmsl.datasets.video import has_frames, stated_frames
from cddmsl.prediction.drawing import draw_on
from cddmsl.prediction.labels import IMAGES, Labels
from cddmsl.prediction.layout import Layout
from cddmsl.prediction.results import Detections, Frame
from cddmsl.prediction.sources import Reader
from cddmsl.prediction.summary import Summary, showing_progress
from cddmsl.prediction.threads import THREADS
from cddmsl.prediction.video import VideoWriter

_WAITING_BYTES = 200_000_000  # Of the pictures that wait to be written. A larger one is written before the next.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 92)
_QUALITY = {".jpg": _JPEG, ".jpeg": _JPEG, ".webp": (cv2.IMWRITE_WEBP_QUALITY, 92)}


class Saver:
    """Writes the results of one job. `summary` counts what is on the disk, also after an interruption."""

    def __init__(self, layout: Layout, reader: Reader, classes: Sequence[str]) -> None:
        self.layout, self.reader, self.classes, self.folder = layout, reader, classes, layout.folder
        out = self.folder.path
        self.summary = Summary(out / layout.format.file, out / layout.drawn_folder if layout.draw else None)
        self._problems = list(layout.problems)
        self._video_file = ExitStack()
        self._labels: Labels
        self._videos: dict[Path, VideoWriter] = {}  # The open one, if any.

    def save(self, results: Generator[tuple[Frame, Detections], None, None]) -> None:
        """Bad files are reported after the rest is done. Whatever stops the job, the files hold what was done."""
        with closing(results), self.folder.locked():
            started = time.monotonic()
            self.layout.assign_names()
            self._labels = self.layout.format(self.folder, self.classes)
            self.folder.save_history()
            try:
                with showing_progress(sum(map(self._pictures_in, self.layout.files))) as advance:
                    self._hand_to_threads(results, advance)
            finally:
                self._close_video()
                self.summary.seconds = time.monotonic() - started
                if self.summary.images or self.summary.frames:
                    self._labels.finish()
                    self.folder.save_history()
        if problems := sorted(self._problems + self.reader.problems):
            raise InputError(*problems)

    def _pictures_in(self, file: Path) -> int:
        with suppress(InputError):  # Reading reports it.
            return math.ceil(stated_frames(file) / self.reader.every) if has_frames(file) else 1
        return 0

    def _hand_to_threads(self, results: Iterator[tuple[Frame, Detections]], advance: Callable[[], None]) -> None:
        """Ctrl-C reaches only this thread, and the pools finish their work, so no file is left half written."""
        pending: deque[Future] = deque()
        with ThreadPoolExecutor(1) as in_order, ThreadPoolExecutor(THREADS) as pool:
            for frame, found in results:
                pending.append(in_order.submit(self._record, frame, found, pool.submit(self._render, frame, found)))
                advance()
                ahead = min(THREADS, _WAITING_BYTES // frame.pixels.nbytes)
                del frame  # It must not stay while the next picture is read.
                while len(pending) > ahead:
                    pending.popleft().result()
        for last in pending:
            last.result()

    def _render(self, frame: Frame, found: Detections) -> None:
        """Write the picture's own image files. Afterwards `frame.pixels` holds the drawing."""
        image = self.layout.image(frame)
        if self.layout.format.is_data_set and not (
            self._labels.is_corrected(image.as_posix()) or self.folder.is_foreign(IMAGES / image)
        ):
            with self.folder.writing(IMAGES / image) as partial:
                if frame.path and frame.number is None and is_portable(frame.path, self.reader.exif):
                    shutil.copyfile(frame.path, partial)
                else:
                    _encode(frame.pixels, partial)
        if self.layout.draw:
            draw_on(frame.pixels, found, self.classes)
            if frame.number is None:
                with self.folder.writing(self.layout.drawn(frame)) as partial:
                    _encode(frame.pixels, partial)

    def _record(self, frame: Frame, found: Detections, rendered: Future[None]) -> None:
        with self._noting_failure(frame.path):
            rendered.result()
            if self.layout.draw and frame.number is not None:
                self._video_for(frame).write(frame.pixels)
            image = self.layout.image(frame).as_posix()
            self.summary.corrected += self._labels.is_corrected(image)
            self._labels.add(frame, found, image)
            self.summary.images += frame.number is None
            self.summary.frames += frame.number is not None
            self.summary.objects.update(found.labels.tolist())

    @contextmanager
    def _noting_failure(self, source: Path | None) -> Iterator[None]:
        try:
            with collect_problems(self._problems):
                yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):  # The next would fail too.
                raise InputError(f"{self.folder.path} cannot be written to ({error.strerror}).") from None
            self._problems.append(f"{source}: its results cannot be written ({error}).")

    def _video_for(self, frame: Frame) -> VideoWriter:
        assert frame.fps
        if (name := self.layout.drawn(frame)) not in self._videos:
            self._close_video()
            self._videos[name] = self._video_file.enter_context(self._writing_video(name, frame.fps, frame.pixels))
        return self._videos[name]

    @contextmanager
    def _writing_video(self, name: Path, fps: float, first: np.ndarray) -> Iterator[VideoWriter]:
        with self.folder.writing(name) as partial:
            yield (video := VideoWriter(partial, fps / self.reader.every, first))
            if not video.close():
                raise InputError(f"{self.folder.path / name} could not be written. Is the disk full?")

    def _close_video(self) -> None:
        self._videos.clear()
        with collect_problems(self._problems):
            self._video_file.close()


def _encode(pixels: np.ndarray, file: Path) -> None:
    """`pixels` is (H, W, 3) uint8 BGR. OpenCV needs no copy of it, and Pillow would."""
    suffix = file.suffix.lower()
    done, content = cv2.imencode(suffix, pixels, _QUALITY.get(suffix, ()))
    if not done:
        raise OSError(f"the picture is too large for {suffix}")
    file.write_bytes(content.data)
