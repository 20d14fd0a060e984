"""Class names: how they are matched to an experiment's list, and how they read in a text prompt."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from cddmsl.errors import InputError

PRESETS = {
    "voc": (
        *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable"),
        *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
    ),
    "cityscapes": ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
}
ALIASES = {
    "aeroplane": "airplane",
    "bike": "bicycle",
    "couch": "sofa",
    "motor": "motorcycle",
    "motorbike": "motorcycle",
    "pedestrian": "person",
    "tv": "tvmonitor",
    "tv/monitor": "tvmonitor",
}
_READABLE = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motor": "motorcycle",
    "pottedplant": "potted plant",
    "trafficlight": "traffic light",
    "trafficsign": "traffic sign",
    "tvmonitor": "tv monitor",
}


def normalise(name: str) -> str:
    """Drop case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def readable(name: str) -> str:
    """The name as a caption would spell it."""
    return _READABLE.get(normalise(name)) or " ".join(name.replace("_", " ").lower().split())


class ClassList:
    """An experiment's classes, in the order of its labels.

    Args:
        aliases: `{other name: class}`, applied before the built-in table. A name mapped to itself leaves that table.
    """

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self.names = tuple(names)
        if isinstance(names, str) or not self.names or not all(isinstance(n, str) and normalise(n) for n in self.names):
            raise InputError(f"The classes must be a list of names, such as ['car', 'person'], not {names!r}.")
        self._aliases = {normalise(str(other)): normalise(str(name)) for other, name in (aliases or {}).items()}
        self._indices: dict[str, int] = {}
        problems = []
        for index, name in enumerate(self.names):
            first = self._indices.setdefault(self._key(name), index)
            if first != index:
                apart = {n: n for n in (self.names[first], name)}
                mend = "" if len(set(map(normalise, apart))) == 1 else f", or keep them apart with the aliases {apart}"
                problems.append(f"The classes {self.names[first]!r} and {name!r} mean the same. Remove one{mend}.")
        if problems:
            raise InputError(*problems)

    def _key(self, name: str) -> str:
        key = normalise(name)
        key = self._aliases.get(key, key)
        return key if self._aliases.get(key) == key else ALIASES.get(key, key)

    def index(self, name: str) -> int | None:
        return self._indices.get(self._key(name))

    def __len__(self) -> int:
        return len(self.names)
