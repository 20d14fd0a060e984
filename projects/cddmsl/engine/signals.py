"""Stopping at the end of a step on SIGTERM or Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import torch
from mmengine import dist

_STOPS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def deferred_stop() -> Iterator[Callable[[], int]]:
    """Yield a function that gives the signal which any process has received, or 0. All processes must call it."""
    received = torch.zeros(1, dtype=torch.int64)

    def note(number: int, frame: FrameType | None) -> None:
        received[0] = number
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second Ctrl-C does not wait.

    def agreed() -> int:
        anywhere = received.clone()
        dist.all_reduce(anywhere, "max")
        return int(anywhere)

    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in stops}
    try:
        yield agreed
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def ignore_stops(worker: int) -> None:
    """For loader workers. Terminals and schedulers signal them too, and a dead worker would abort the last step."""
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)
