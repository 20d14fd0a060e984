"""Names from users' files may hold terminal codes. They are printed as text."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# Control codes, halves of letters, and marks that reverse the rest of a line. Tabs and line breaks are not included.
_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_BAR_MOVES = re.compile(r"\r|(\x1b\[A)+\Z|")  # How a download's progress bar starts to redraw itself.


def _spell_out(text: str) -> str:
    return _CODES.sub(lambda code: ascii(code[0])[1:-1], text)


def printable(text: str) -> str:
    """One line, with line breaks and terminal codes spelled out."""
    return _spell_out(text).replace("\n", r"\n").replace("\t", r"\t")


class _EscapedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.rich_proxied_file = getattr(stream, "rich_proxied_file", stream)  # Rich draws its bars on this one.

    def write(self, text: str) -> int:
        start = move.end() if (move := _BAR_MOVES.match(text)) else 0
        self._stream.write(text[:start] + _spell_out(text[start:]))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def escaped_output() -> Iterator[None]:
    """Spell out terminal codes in all that the block prints or logs. Text given to Rich still needs `printable`."""
    os.environ["ANSI_COLORS_DISABLED"] = "1"  # MMEngine's colours would be spelled out too.
    stdout, stderr = (cast(TextIO, _EscapedStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield
