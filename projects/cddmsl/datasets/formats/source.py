"""A set as a config describes it: a path and its options."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import msgspec

from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path

Role = Literal["train", "test"]


@dataclass(frozen=True)
class Source:
    path: Path
    exif: bool = True
    split: str | None = None
    beta: float | Literal["all"] | None = None
    timeofday: str | None = None
    images: Path | None = None
    source: str | None = None
    only: Path | None = None
    without: Path | None = None

    @classmethod
    def from_spec(cls, spec: Mapping) -> "Source":
        if not isinstance(spec, Mapping) or not spec.get("path"):
            raise InputError(f"A set is written as dict(path=...), not {spec!r}.")
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in spec if name not in known]:
            raise InputError(f"{spec['path']}: unknown options {unknown}. The options are {', '.join(known)}.")
        try:
            return msgspec.convert(dict(spec), cls, dec_hook=lambda _, path: tidy(data_path(path)))
        except msgspec.ValidationError as error:
            raise InputError(f"{spec['path']}: an option has the wrong type or value: {error}.") from None


def tidy(path: Path) -> Path:
    """Remove `..`, because readers look at a path's parents. Links stay unless that would change the meaning."""
    if ".." not in path.parts:
        return path
    short = Path(os.path.normpath(path))
    return short if short.resolve() == path.resolve() else path.resolve()
