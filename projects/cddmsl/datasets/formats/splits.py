"""Which part of a set a name stands for: tools write `val`, `valid`, `Validation` or `obj_valid_data`."""

import re
from collections.abc import Iterable

from cddmsl.datasets.formats.source import Role

DEFAULT = "default"  # All parts whose names give no role, together.
_WORD = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing|val)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))\d*(?![a-z])",
    re.IGNORECASE,
)
_ORDER = {"train": ("train", None, "val", "test"), "test": ("val", "test", "train", None)}


def role_of(name: str) -> str | None:
    """One of "train", "val" and "test", or None."""
    return match.lastgroup if (match := _WORD.search(name)) else None


def split_in(name: str) -> str:
    """The split that a file, folder or subset of this name belongs to."""
    return match[0] if (match := _WORD.search(name)) else DEFAULT


def ordered(splits: Iterable[str], role: Role) -> list[str]:
    """The role's default first."""
    return sorted(splits, key=lambda split: _ORDER[role].index(role_of(split)))


def own_spelling(asked: str, splits: list[str]) -> str:
    """The set's name for the split that the user asked for."""
    same = [split for split in splits if split.lower() == asked.lower()]
    alike = [split for split in splits if role_of(split) == asked.lower() and split.lower() != "trainval"]
    return (*same, *alike, asked)[0]
