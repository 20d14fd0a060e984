"""Choose a few images that can score many classes."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from cddmsl.datasets.records import Kind, Record


def choose(records: Sequence[Record], count: int, class_share: float = 1.0) -> list[Path]:
    """At most `count` images, the same on every call: one for each class, the rarest first, and the rest at random.

    No class gives up more than `class_share` of the images that show it. If no object can be taken, nothing is.
    """
    shown = [set(record.labels[record.kinds == Kind.OBJECT].tolist()) for record in records]
    order = random.Random(0).sample(range(len(records)), len(records))
    showing = defaultdict(list)
    for number in order:
        for label in shown[number]:
            showing[label].append(number)
    chosen: set[int] = set()
    taken: Counter[int] = Counter()

    def take(number: int) -> bool:
        spare = all(taken[label] + 1 <= class_share * len(showing[label]) for label in shown[number])
        if fits := spare and len(chosen) < count and number not in chosen:
            chosen.add(number)
            taken.update(shown[number])
        return fits

    for label in sorted(showing, key=lambda label: (len(showing[label]), label)):
        if not taken[label]:
            any(map(take, showing[label]))
    for number in order:
        take(number)
    return [records[number].image for number in sorted(chosen)] if taken else []
