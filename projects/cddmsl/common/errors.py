"""The error that the command line prints without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can mend. Each argument is one problem, and names its file or setting and the mend."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n  - ".join([f"{len(self.args)} problems:", *map(str, self.args)])


def is_out_of_memory(error: RuntimeError) -> bool:
    """torch has a class for this only on GPUs, and importing it would slow every command's start."""
    return type(error).__name__ == "OutOfMemoryError" or "can't allocate memory" in str(error)


@contextmanager
def collect_problems(problems: list[str]) -> Iterator[None]:
    """Add the block's problems to the list and go on, so that one message can name them all."""
    try:
        yield
    except InputError as error:
        problems.extend(map(str, error.args))
