"""Class names: how they are matched to an experiment's list, and how they read in a text prompt."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cddmsl.common.errors import InputError

PRESETS = {
    "voc": (
        *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable"),
        *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
    ),
    "cityscapes": ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
}
_SYNONYMS = {
    "aeroplane": "airplane",
    "couch": "sofa",
    "motorbike": "motorcycle",
    "pedestrian": "person",
    "tv": "tvmonitor",
    "tv/monitor": "tvmonitor",
}
# Elsewhere a motor may be an engine and a bike a motorcycle, so these hold only in a list with BDD100k's `rider`.
_BDD_SYNONYMS = {"bike": "bicycle", "motor": "motorcycle"}
_READABLE = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "pottedplant": "potted plant",
    "trafficlight": "traffic light",
    "trafficsign": "traffic sign",
    "tvmonitor": "tv monitor",
}


def normalise(name: str) -> str:
    """Drop case, spaces and underscores, except between digits: `1_11` is not `11_1`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(_words(unicodedata.normalize("NFKC", name).casefold())))


def readable(name: str) -> str:
    """The name as a caption would spell it."""
    return _READABLE.get(normalise(name)) or " ".join(_words(name.lower()))


def _words(name: str) -> list[str]:
    return name.replace("_", " ").split()


def _has_rider(names: Iterable[str]) -> bool:
    return "rider" in map(str.lower, names)


class ClassList:
    """An experiment's classes, in the order of its labels.

    A name finds its class by exact spelling, or else without case, spaces and underscores, or else as a synonym.

    Args:
        aliases: `{other name: class}`. A name mapped to None is no class, and one mapped to itself has no synonym.
    """

    def __init__(self, names: Iterable[str], aliases: Mapping[str, str | None] | None = None) -> None:
        self.names = tuple(names)
        if isinstance(names, str) or not self.names or not all(isinstance(n, str) and normalise(n) for n in self.names):
            raise InputError(f"The classes must be a list of names, such as ['car', 'person'], not {names!r}.")
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"The classes have {repeated[0]!r} twice. Remove one.")
        given = {str(other): name if name is None else str(name) for other, name in (aliases or {}).items()}
        self._without_synonyms = {normalise(other) for other, name in given.items() if other == name}
        self._is_bdd = _has_rider(self.names)
        self._spellings: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._labels: dict[str, int | None] = {}
        for label, name in enumerate(self.names):
            self._add(name, label)
        targets = {other: self.index(name) if name else None for other, name in given.items() if other != name}
        for other, target in targets.items():
            if other not in self._labels:
                self._add(other, target)
            elif self._labels[other] != target:
                raise InputError(f"The classes have {other!r}, and the aliases give it away. Remove it from one.")

    def _add(self, spelling: str, label: int | None) -> None:
        self._labels[spelling] = label
        keys = self._keys(spelling, self._is_bdd)
        for key in keys[:1] if label is None else keys:
            self._spellings[key].append(spelling)

    def _keys(self, name: str, bdd: bool) -> list[tuple[int, str]]:
        """(looseness, text), the strictest first."""
        keys = [(0, name), (1, plain := normalise(name))]
        if plain in self._without_synonyms:
            return keys
        return [*keys, (2, (_SYNONYMS | _BDD_SYNONYMS if bdd else _SYNONYMS).get(plain, plain))]

    def _nearest(self, name: str, bdd: bool) -> tuple[int, str] | None:
        """(looseness, known spelling), unless the name is unknown or fits several classes equally."""
        for key in self._keys(name, bdd):
            if spellings := self._spellings.get(key):
                return (key[0], spellings[0]) if len({self._labels[own] for own in spellings}) == 1 else None
        return None

    def index(self, name: str) -> int | None:
        """The label of one name on its own. For the classes of a set or of another detector, use `match`."""
        return self._labels[nearest[1]] if (nearest := self._nearest(name, bdd=True)) else None

    def match(self, names: Sequence[str]) -> list[int | None]:
        """The label of each of `names`, which are different classes. Only an alias gives two of them one label."""
        bdd = _has_rider(names)
        claims = defaultdict(list)
        for place, name in enumerate(names):
            if nearest := self._nearest(name, bdd):
                claims[nearest[1]].append((nearest[0], place))
        labels: list[int | None] = [None] * len(names)
        for spelling, claimants in claims.items():
            (looseness, place), *others = sorted(claimants)
            if not others or others[0][0] > looseness:
                labels[place] = self._labels[spelling]
        return labels

    def prompts(self) -> list[str]:
        """The words for each class. A tokenizer ignores case and parts digits, so such differences are put in words."""

        def alike(prompts: list[str]) -> list[bool]:
            counts = Counter(texts := [prompt.replace(" ", "") for prompt in prompts])
            return [counts[text] > 1 for text in texts]

        prompts = list(map(readable, self.names))
        for label, (name, unclear) in enumerate(zip(self.names, alike(prompts), strict=True)):
            if unclear:
                case = "capital " if name.isupper() else "lowercase " if len(name) == 1 and name.islower() else ""
                prompts[label] = case + name.lower()
        return [
            f"{prompts[label]} (type {label + 1})" if unclear else prompts[label]
            for label, unclear in enumerate(alike(prompts))
        ]

    def __len__(self) -> int:
        return len(self.names)
