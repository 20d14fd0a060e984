"""The error that the command line prints without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can mend. Each argument is one problem, and names its file or setting and the mend."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n  - ".join([f"{len(self.args)} problems:", *map(str, self.args)])


@contextmanager
def collect_problems(problems: list[str]) -> Iterator[None]:
    """Add the block's problems to the list and go on, so that one message can name them all."""
    try:
        yield
    except InputError as error:
        problems.extend(map(str, error.args))
