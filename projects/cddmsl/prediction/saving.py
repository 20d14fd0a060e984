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

import numpy as np
from PIL import Image

from cddmsl.datasets.images import is_image, read_header
from cddmsl.errors import InputError, collect_problems
from cddmsl.prediction.drawing import draw, to_pil
from cddmsl.prediction.formats import IMAGES, Labels
from cddmsl.prediction.layout import Layout
from cddmsl.prediction.results import Detections, Frame
from cddmsl.prediction.sources import Reader
from cddmsl.prediction.summary import Summary, showing_progress
from cddmsl.prediction.threads import THREADS
from cddmsl.prediction.video import VideoWriter, is_video, stated_frames


class Saver:
    """Writes the results of one job. `summary` counts what is on the disk, also after an interruption."""

    def __init__(self, layout: Layout, reader: Reader, classes: Sequence[str]) -> None:
        self.layout, self.reader, self.classes, self.folder = layout, reader, classes, layout.folder
        out = self.folder.path
        self.summary = Summary(out / layout.format.file, out / layout.drawn_folder if layout.draw else None)
        self._problems = list(layout.problems)
        self._label_files, self._video_file = ExitStack(), ExitStack()
        self._labels: Labels | None = None
        self._videos: dict[Path, VideoWriter] = {}  # The open one, if any.

    def save(self, results: Generator[tuple[Frame, Detections], None, None]) -> None:
        """Bad files are reported after the rest is done. Whatever stops the job, the files hold what was done."""
        started = time.monotonic()
        self.folder.path.mkdir(parents=True, exist_ok=True)
        try:
            with closing(results), showing_progress(sum(map(self._pictures_in, self.layout.files))) as advance:
                self._hand_to_threads(results, advance)
        finally:
            with self._label_files:
                self._close_video()
                if self._labels:
                    self._labels.finish()
            self.summary.seconds = time.monotonic() - started
        if problems := sorted(self._problems + self.reader.problems):
            raise InputError(*problems)

    def _pictures_in(self, file: Path) -> int:
        with suppress(InputError):  # Reading reports it.
            return math.ceil(stated_frames(file) / self.reader.every) if is_video(file.name) else 1
        return 0

    def _hand_to_threads(self, results: Iterator[tuple[Frame, Detections]], advance: Callable[[], None]) -> None:
        """Ctrl-C reaches only this thread, and the pools finish their work, so no file is left half written."""
        pending: deque[Future] = deque()
        with ThreadPoolExecutor(1) as in_order, ThreadPoolExecutor(THREADS) as pool:
            for frame, found in results:
                pending.append(in_order.submit(self._record, frame, found, pool.submit(self._render, frame, found)))
                advance()
                if len(pending) > THREADS:
                    pending.popleft().result()
        for last in pending:
            last.result()

    def _render(self, frame: Frame, found: Detections) -> np.ndarray | None:
        """Write the picture's own image files. A video's drawn frame is returned instead, as BGR."""
        if self.layout.format.is_data_set:
            with self.folder.writing(IMAGES / self.layout.image(frame)) as partial:
                if frame.path and self._file_shows_the_pixels(frame.path):
                    shutil.copyfile(frame.path, partial)
                else:
                    _encode(to_pil(frame.pixels), partial)
        if not self.layout.draw:
            return None
        drawn = draw(frame.pixels, found, self.classes)
        if frame.number is not None:
            return np.frombuffer(drawn.tobytes("raw", "BGR"), np.uint8).reshape(frame.pixels.shape)
        with self.folder.writing(self.layout.drawn(frame)) as partial:
            _encode(drawn, partial)
        return None

    def _file_shows_the_pixels(self, file: Path) -> bool:
        return is_image(file.name) and (self.reader.exif or read_header(file).orientation == 1)

    def _record(self, frame: Frame, found: Detections, rendered: Future[np.ndarray | None]) -> None:
        with self._noting_failure(frame.path):
            if (drawn := rendered.result()) is not None:
                self._video_for(frame).write(drawn)
            # Opened late, so that a job without a good picture leaves earlier results alone.
            self._labels = self._labels or self.layout.format(self.folder, self.classes, self._label_files)
            self._labels.add(frame, found, self.layout.image(frame))
            self.summary.images += frame.number is None
            self.summary.frames += frame.number is not None
            self.summary.objects.update(found.labels)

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


def _encode(picture: Image.Image, file: Path) -> None:
    # TIFF refuses a quality, and PNG's usual compression takes longer than a fast model.
    lossy = file.suffix.lower() not in (".tif", ".tiff")
    picture.save(file, None, compress_level=1, **({"quality": 92} if lossy else {}))
