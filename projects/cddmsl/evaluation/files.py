"""The files in a folder of scores, and the reading and writing that they share."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.common.paths import written_whole

METRICS, MATCHES, FAILURES = "metrics.json", "matches.npz", "failures.json"
PICTURES, PAGE = "pictures.json", "report.html"
VERSION = 1
_DAMAGE = (AttributeError, EOFError, KeyError, RecursionError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Raise an `InputError` if the file is absent, or if the block cannot make sense of it."""
    if not file.is_file():
        raise InputError(f"{file} does not exist. Give the work folder of a run that `cddmsl test` has scored.")
    try:
        yield
    except (*_DAMAGE, msgspec.ValidationError) as error:
        raise InputError(f"{file} is damaged ({error}). Remove it, and run `cddmsl test` again.") from error


def load_json(file: Path, kind: Any, text: str | None = None) -> Any:
    """The file's content as the type `kind`. Give `text` if the JSON is only a part of the file."""
    with reading(file):
        # Unlike msgspec's parser, Python's own accepts file names that are not UTF-8.
        content = msgspec.convert(json.loads(text or file.read_bytes()), dict[str, Any])
        for part in (content, *content.values()):  # In metrics.json, each domain states the version.
            match part:
                case {"version": int(version)} if version > VERSION:
                    raise InputError(f"{file} has format {version}, and this cddmsl reads {VERSION}. Update cddmsl.")
        return msgspec.convert(content, kind)


def save_json(file: Path, content: Any, indent: int | None = None) -> None:
    with written_whole(file) as partial:
        partial.write_text(json.dumps(msgspec.to_builtins(content), indent=indent) + "\n", encoding="utf-8")
