"""What a job has done: while it runs, and at its end."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from cddmsl.common.printing import escaped_output, printable

_SECONDS_BETWEEN_LINES = 10
_CLASSES_SHOWN = 8


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


@dataclass
class Summary:
    labels: Path  # The label file.
    drawn: Path | None  # The folder of drawn copies.
    images: int = 0
    frames: int = 0
    objects: Counter[str] = field(default_factory=Counter)  # By class.
    seconds: float = 0.0
    corrected: int = 0  # Pictures that kept the labels which the user gave them.

    def __str__(self) -> str:
        if not (pictures := self.images + self.frames):
            return "No picture was done, and nothing was written."
        kinds = ((self.images, "image"), (self.frames, "video frame"))
        done = " and ".join(_counted(number, kind) for number, kind in kinds if number)
        found = ", ".join(f"{number:,} {printable(name)}" for name, number in self.objects.most_common(_CLASSES_SHOWN))
        others = ", ..." * (len(self.objects) > _CLASSES_SHOWN)
        lines = [
            f"{done} in {self.seconds:.1f} s ({1000 * self.seconds / pictures:,.0f} ms each).",
            f"{_counted(self.objects.total(), 'object')}: {found}{others}."
            if found
            else "No object was found. A lower --score-thr keeps less certain ones.",
            f"Labels: {self.labels}",
        ]
        if self.corrected:
            lines.insert(2, f"Your corrections to {_counted(self.corrected, 'picture')} were kept.")
        return "\n".join([*lines, f"Drawn: {self.drawn}"] if self.drawn else lines)


@contextmanager
def showing_progress(total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each picture. A terminal gets a bar, and a pipe a line now and then."""
    console = Console()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar, escaped_output():  # The bar takes over the streams, and would obey codes in what is printed.
        task = bar.add_task("Predicting", total=total)
        started = printed = time.monotonic()
        done = 0

        def advance() -> None:
            nonlocal done, printed
            done += 1
            bar.update(task, completed=done, total=max(total, done))  # A video's length may be an estimate.
            if bar.disable and time.monotonic() - printed >= _SECONDS_BETWEEN_LINES:
                printed = time.monotonic()
                left = timedelta(seconds=round((printed - started) / done * max(0, total - done)))
                print(f"Predicting: {done:,} of {max(total, done):,}, {left} left", flush=True)

        yield advance
