"""JSON files that hold one `msgspec.Struct`. Python's own JSON also carries file names that are not UTF-8."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.common.paths import written_whole

Content = TypeVar("Content", bound=msgspec.Struct)


def save_struct(file: Path, content: msgspec.Struct) -> None:
    with written_whole(file) as partial:
        partial.write_text(json.dumps(msgspec.to_builtins(content)) + "\n", encoding="utf-8")


def load_struct(file: Path, kind: type[Content]) -> Content | None:
    """None if there is no such file."""
    try:
        return msgspec.convert(json.loads(file.read_bytes()), kind) if file.is_file() else None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{file} is damaged, or of a newer format ({error}). Run `cddmsl test` again.") from error
