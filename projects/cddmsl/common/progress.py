"""The one progress display: a bar on a terminal, and a line now and then in a pipe."""

import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from datetime import timedelta
from typing import TypeVar

from mmengine.dist import is_main_process
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from cddmsl.common.printing import escaped_output
from cddmsl.common.terminal import is_watched

Item = TypeVar("Item")
_REDRAW_SECONDS = 0.2


class ProgressBar(ExitStack):
    """Shows until it is closed. A bar that opens while another shows stands below it.

    Args:
        total: May be an estimate.
        pause: The seconds between two lines in a pipe.
        transient: Leave nothing on the screen.
    """

    def __init__(self, title: str, total: int, done: int = 0, pause: float = 10, transient: bool = False) -> None:
        super().__init__()
        self.title, self.total, self.done = title, total, done
        self._first, self._pause = done, pause
        self._started = self._shown = time.monotonic()
        columns = "{task.description:<11}", BarColumn(24), MofNCompleteColumn(), "{task.fields[note]}"
        # No thread redraws the bar, because loader workers are forked meanwhile.
        self._bar = Progress(*columns, auto_refresh=False, transient=transient, disable=not is_watched())
        self._task = self._bar.add_task(title, total=total, completed=done, note="")
        if is_watched():
            self.enter_context(self._bar)
            self.enter_context(escaped_output())  # The bar takes over the streams, and would obey codes in them.

    def advance(self, note: str = "") -> None:
        self.done += 1
        self.total, now = max(self.total, self.done), time.monotonic()
        elapsed, left = now - self._started, self.total - self.done
        duration = timedelta(seconds=round(elapsed * left / (self.done - self._first) if left else elapsed))
        clock = f"{duration} left" if left else f"took {duration}"
        self._bar.update(self._task, total=self.total, completed=self.done, note=f"{note}  {clock}".strip())
        if now - self._shown > (self._pause if self._bar.disable else _REDRAW_SECONDS):
            self._shown = now
            self._bar.refresh()
            if self._bar.disable and is_main_process():
                print(f"{self.title}: {self.done:,} of {self.total:,}, {clock}", flush=True)


def track(items: Collection[Item], title: str) -> Iterator[Item]:
    with ProgressBar(title, len(items)) as bar:
        for item in items:
            yield item
            bar.advance()
