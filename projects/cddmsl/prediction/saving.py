"""Predicting on files, while threads draw, encode and write."""

import errno
import math
import shutil
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.progress import ProgressBar
from cddmsl.datasets.images import encode, is_portable
from cddmsl.datasets.video import has_frames, stated_frames
from cddmsl.prediction.drawing import draw_on
from cddmsl.prediction.labels import IMAGES, History
from cddmsl.prediction.layout import Layout
from cddmsl.prediction.results import Detections, Frame
from cddmsl.prediction.sources import THREADS, Reader
from cddmsl.prediction.summary import Summary

_WAITING_BYTES = 200_000_000  # Of the pictures that wait to be written. A larger one is written before the next.
_QUALITY = 92


class Saver:
    """Writes the results of one job. `summary` counts what is on the disk, also after an interruption."""

    def __init__(self, layout: Layout, reader: Reader, classes: Sequence[str]) -> None:
        self.layout, self.reader, self.classes, self.folder = layout, reader, classes, layout.folder
        out = self.folder.path
        self.summary = Summary(out / layout.format.file, out / layout.drawn_folder if layout.draw else None)
        self._problems = list(layout.problems)
        self._video, self._video_source = ExitStack(), Path()  # The drawn video that is open.

    def save(self, results: Generator[tuple[Frame, Detections], None, None]) -> None:
        """Bad files are reported after the rest is done. Whatever stops the job, the files hold what was done."""
        with closing(results), self.folder.locked():
            started, history = time.monotonic(), History(self.folder)
            self.layout.assign_names(history)
            self._labels = self.layout.format(history, self.classes)
            history.save()
            try:
                self._hand_to_threads(results)
            finally:
                with collect_problems(self._problems):
                    self._video.close()
                self.summary.seconds = time.monotonic() - started
                if self.summary.images or self.summary.frames:
                    self._labels.finish()
                    history.save()
        if problems := sorted(self._problems + self.reader.problems):
            raise InputError(*problems)

    def _pictures_in(self, file: Path) -> int:
        with suppress(InputError):  # Reading reports it.
            return math.ceil(stated_frames(file) / self.reader.every) if has_frames(file) else 1
        return 0

    def _hand_to_threads(self, results: Iterator[tuple[Frame, Detections]]) -> None:
        """Ctrl-C reaches only this thread, and the pools finish their work, so no file is left half written."""
        pending: deque[Future] = deque()
        total = sum(map(self._pictures_in, self.layout.files))
        with (
            ProgressBar("Predicting", total) as bar,
            ThreadPoolExecutor(1) as in_order,
            ThreadPoolExecutor(THREADS) as pool,
        ):
            for frame, found in results:
                pending.append(in_order.submit(self._record, frame, found, pool.submit(self._render, frame, found)))
                bar.advance()
                ahead = min(THREADS, _WAITING_BYTES // frame.pixels.nbytes)
                del frame  # It must not stay while the next picture is read.
                while len(pending) > ahead:
                    pending.popleft().result()
        for last in pending:
            last.result()

    def _render(self, frame: Frame, found: Detections) -> str:
        """Write the picture's own image files, and return its name. Afterwards `frame.pixels` holds the drawing."""
        assert frame.path
        image = self.layout.image(frame.path, frame.number)
        if self._labels.is_data_set and not (
            self._labels.is_corrected(image) or self.folder.is_foreign(IMAGES / image)
        ):
            with self.folder.writing(IMAGES / image) as partial:
                if frame.number is None and is_portable(frame.path, self.reader.exif):
                    shutil.copyfile(frame.path, partial)
                else:
                    encode(frame.pixels, partial, _QUALITY)
        if self.layout.draw:
            draw_on(frame.pixels, found, self.classes)
            if frame.number is None:
                with self.folder.writing(self.layout.drawn(frame.path)) as partial:
                    encode(frame.pixels, partial, _QUALITY)
        return image

    def _record(self, frame: Frame, found: Detections, rendered: Future[str]) -> None:
        with self._noting_failure(frame.path):
            image = rendered.result()
            if self.layout.draw and frame.number is not None:
                self._add_to_video(frame)
            self._labels.add(frame, found, image)
            self.summary.corrected += self._labels.is_corrected(image)
            self.summary.images += frame.number is None
            self.summary.frames += frame.number is not None
            self.summary.objects.update(found.labels.tolist())

    def _add_to_video(self, frame: Frame) -> None:
        from cddmsl.datasets.ffmpeg import video_writer

        assert frame.path
        if frame.path != self._video_source:
            self._video.close()
            self._video.enter_context(self._noting_failure(frame.path))
            partial = self._video.enter_context(self.folder.writing(self.layout.drawn(frame.path)))
            writer = video_writer(partial, (frame.fps or 0) / self.reader.every, *frame.pixels.shape[:2])
            self._write_frame, self._video_source = self._video.enter_context(writer), frame.path
        self._write_frame(frame.pixels)

    @contextmanager
    def _noting_failure(self, source: Path | None) -> Iterator[None]:
        try:
            with collect_problems(self._problems):
                yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):  # The next would fail too.
                raise InputError(f"{self.folder.path} cannot be written to ({error.strerror}).") from None
            self._problems.append(f"{source}: its results cannot be written ({error}).")
