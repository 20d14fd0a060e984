"""The pictures and captions that a run keeps for its page, so that a report needs neither data nor a model."""

from typing import Literal

import msgspec

FILE_NAME = "pictures.json"


class View(msgspec.Struct):
    """`jpeg` is in base 64."""

    jpeg: str
    caption: str | None = None


class Pair(msgspec.Struct):
    file: str
    look: str
    source: View
    twin: View


class Pictures(msgspec.Struct):
    """What one training or test left.

    Attributes:
        tested: the best and worst test images by path, as JPEG in base 64, without boxes.
        notes: why something is absent.
    """

    version: Literal[1] = 1
    tested: dict[str, str] = {}
    pairs: list[Pair] = []
    notes: list[str] = []
