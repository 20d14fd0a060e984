"""Work that runs beside the model, with few pictures in memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")

THREADS = min(4, os.cpu_count() or 1)  # For reading, and as many for writing. Each holds one picture.


def in_parallel(tasks: Iterable[Callable[[], Item]]) -> Generator[Item, None, None]:
    """Each task's result, in order."""
    pending: deque[Future[Item]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead(items: Generator[Item | None, None, None]) -> Generator[Item, None, None]:
    """The items that are not None. A thread fetches the next one while the caller works on this one."""
    wanted = (item for item in items if item is not None)
    with closing(items), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, wanted, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, wanted, None)
            yield item
