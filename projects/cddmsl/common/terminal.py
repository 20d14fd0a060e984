"""What of the log is printed: its few lines of news on a terminal, and plain log lines into a pipe."""

import logging
import re
import shlex
import subprocess
import sys
from typing import Any

import rich
from mmengine import dist
from mmengine.logging import MMLogger, print_log
from mmengine.logging.logger import FilterDuplicateWarning

from cddmsl.common.printing import printable

# Hundreds of lines that would bury the data summary.
_LOG_FILE_ONLY = re.compile(
    r'\n-----|Config:|Hooks will be|paramwise_options|detector\.|"FileClient"|"HardDisk|Exp name|Python warning:'
)
# Details, and what the bars and the last table show.
_NOT_ON_A_TERMINAL = re.compile(
    r"\n|Iter\(|Loaded |Each step takes|Checkpoints will|Saving checkpoint|The embeddings of"
)
_BOX_COUNTS = re.compile(r"\n  boxes: .*")


def is_watched() -> bool:
    """Whether this process draws on a terminal."""
    return dist.is_main_process() and rich.get_console().is_interactive


def take_over(logger: MMLogger) -> MMLogger:
    """Replace the logger's printing. Its file still gets everything."""
    printing = logger.handlers[0]
    handler = _Terminal() if is_watched() else logging.StreamHandler(rich.get_console().file)
    layout = "%(message)s" if is_watched() else "%(asctime)s - %(name)s - %(levelname)s - %(message)s"
    handler.setFormatter(_AsText(layout, "%m/%d %H:%M:%S"))
    handler.setLevel(printing.level)
    handler.addFilter(lambda record: not _LOG_FILE_ONLY.match(record.getMessage()))
    handler.addFilter(FilterDuplicateWarning())
    logger.handlers[0] = handler
    return logger


def log_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    """For `warnings.showwarning`. The libraries' warnings are for those who read the log file."""
    print_log(f"Python warning: {filename}:{lineno}: {category.__name__}: {message}", "current")


def command_line(*words: object) -> str:
    """A `cddmsl` command that can be pasted into a shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return printable(join(["cddmsl", *map(str, words)]))


class _AsText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


class _Terminal(logging.StreamHandler):
    """Prints through the console of the bars, which stay below the text."""

    def emit(self, record: logging.LogRecord) -> None:
        text = _BOX_COUNTS.sub("", self.format(record))
        if record.levelno > logging.INFO or not _NOT_ON_A_TERMINAL.match(text):
            rich.get_console().out(text, style="yellow" if record.levelno > logging.INFO else None, highlight=False)
