"""Values as the text of a config, such that MMEngine reads back exactly what was written."""

import keyword
import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from mmengine import Config

_WIDTH = 120
_INDENT = "    "


def assignment(name: str, value: Any) -> str:
    return _source(f"{name} = ", value, "")


class VerbatimConfig(Config):
    """MMEngine's own text puts keys between quotes unescaped, so a class named `a'b` would become code."""

    @classmethod
    def of(cls, cfg: Config | dict) -> "VerbatimConfig":
        """A copy."""
        cfg = cfg if isinstance(cfg, Config) else Config(cfg)
        return cls(cfg.to_dict(), cfg.text, cfg.filename)

    @property
    def pretty_text(self) -> str:
        return "".join(f"{assignment(name, value)}\n" for name, value in self.to_dict().items())


def _source(lead: str, value: Any, indent: str) -> str:
    """`lead` and the value on one line if they fit, or else one entry a line. Bare names share lines."""
    if isinstance(value, Mapping):
        if all(map(_is_keyword_argument, value)):
            (start, end), entries = ("dict(", ")"), [(f"{key}=", item) for key, item in value.items()]
        else:
            (start, end), entries = "{}", [(f"{_literal(key)}: ", item) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        (start, end), entries = "[]" if isinstance(value, list) else "()", [("", item) for item in value]
    else:
        return lead + _literal(value)
    inner = indent + _INDENT
    parts = [_source(key, item, inner) for key, item in entries]
    line = f"{lead}{start}{', '.join(parts)}{',' * (start == '(' and len(parts) == 1)}{end}"
    if "\n" not in line and len(indent + line) < _WIDTH:
        return line
    rows, bare = parts[:1], all(not key and isinstance(item, str) for key, item in entries)
    for part in parts[1:]:
        if bare and len(f"{inner}{rows[-1]}, {part}") < _WIDTH:
            rows[-1] += f", {part}"
        else:
            rows.append(part)
    return f"{lead}{start}\n" + "".join(f"{inner}{row},\n" for row in rows) + indent + end


def _is_keyword_argument(key: Any) -> bool:
    return isinstance(key, str) and bool(re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII)) and not keyword.iskeyword(key)


def _literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    value = str(value) if isinstance(value, PurePath) else value
    # MMEngine replaces `{{ ... }}` in a config's text before Python sees it, inside strings too.
    return re.sub(r"(?<=\{)\{", r"\\x7b", repr(value)) if isinstance(value, str) else str(value)
