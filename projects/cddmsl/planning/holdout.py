"""Choose a few images that can score many classes."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from cddmsl.datasets.records import Kind, Record


def choose(
    records: Sequence[Record], count: int, class_share: float = 1.0, groups: Sequence[Sequence[int]] | None = None
) -> list[Record]:
    """About `count` images, the same on every call: one group for each class, the rarest first, and the rest at random.

    No class gives up more than `class_share` of the images that show it. If no object can be taken, nothing is.

    Args:
        groups: Places in `records` that are taken together or not at all. By default each image stands alone.
    """
    groups = groups or [[place] for place in range(len(records))]
    labels = [set(record.labels[record.kinds == Kind.OBJECT].tolist()) for record in records]
    shown = [Counter(label for place in group for label in labels[place]) for group in groups]
    totals = Counter(label for own in labels for label in own)
    order = random.Random(0).sample(range(len(groups)), len(groups))
    showing = defaultdict(list)
    for number in order:
        for label in shown[number]:
            showing[label].append(number)
    chosen: set[int] = set()
    taken: Counter[int] = Counter()

    def take(number: int, any_size: bool = False) -> None:
        group = groups[number]
        spare = all(taken[label] + images <= class_share * totals[label] for label, images in shown[number].items())
        if spare and (any_size or len(chosen) + len(group) / 2 <= count) and group[0] not in chosen:
            chosen.update(group)
            taken.update(shown[number])

    for label in sorted(showing, key=lambda label: (totals[label], label)):
        for number in showing[label]:
            if not taken[label]:
                take(number)
    for number in sorted(order, key=lambda number: len(groups[number])):
        if shown[number] and not taken:  # Every group with an object is too large, so take the smallest.
            take(number, any_size=True)
    for number in order:
        take(number)
    return [records[place] for place in sorted(chosen)] if taken else []
