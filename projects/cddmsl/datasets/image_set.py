"""One split of one data set, matched to a class list, with an account of everything in it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cddmsl.common.names import ClassList, normalise
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.records import Kind, Record

OTHER_CLASSES = "boxes of other classes"
_EXAMPLES = 3


@dataclass
class ImageSet:
    """One split of one data set.

    Attributes:
        records: sorted by image path. Boxes are not clipped, so they may overhang their image.
        declared: the set's own class names, whether or not they have boxes.
        matched: the label of each declared name that is one of `classes`.
        annotated: the labels for which a missing box means a missing object. The others must give no loss.
        dropped: the number of boxes under each declared name that is none of `classes`.
        left_out: a count for each reason.
        warnings: the files concerned, for each kind of warning.
        problems: what makes the set unusable. Empty unless it comes from `inspect_set`.
    """

    path: Path
    format: str
    split: str
    classes: tuple[str, ...] = ()
    records: list[Record] = field(default_factory=list)
    exif: bool = True
    declared: tuple[str, ...] = ()
    matched: dict[str, int] = field(default_factory=dict)
    annotated: set[int] = field(default_factory=set)
    dropped: Counter[str] = field(default_factory=Counter)
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    label_files: list[str] = field(default_factory=list)

    def box_counts(self, *kinds: Kind) -> dict[str, int]:
        """Boxes of these kinds for each class; by default all but crowd regions."""
        labels = np.concatenate([np.empty(0, np.int64), *(record.labels for record in self.records)])
        present = np.concatenate([np.empty(0, np.uint8), *(record.kinds for record in self.records)])
        chosen = labels[np.isin(present, kinds or (Kind.OBJECT, Kind.DIFFICULT))]
        return dict(zip(self.classes, np.bincount(chosen, minlength=len(self.classes)).tolist(), strict=True))

    def warning_lines(self, examples: int | None = _EXAMPLES) -> list[str]:
        """One line for each kind of warning, naming that many files, or all."""
        lines = []
        for warning, subjects in self.warnings.items():
            named = subjects[:examples]
            rest = f" and {len(subjects) - len(named):,} more" if len(named) < len(subjects) else ""
            lines.append(f"{len(subjects):,} {warning}: {', '.join(named)}{rest}")
        return lines

    def summary(self) -> str:
        counts = self.box_counts()
        lines = [f"{self.path} ({self.format}, {self.split}): {len(self.records):,} images"]
        if self.classes:
            lines[0] += f", {sum(counts.values()):,} boxes"
            lines.append("boxes: " + ", ".join(f"{name} {count:,}" for name, count in counts.items()))
            special = {
                "difficult boxes (trained on, not scored)": sum(self.box_counts(Kind.DIFFICULT).values()),
                "crowd or ignore regions (neither trained on nor scored)": sum(self.box_counts(Kind.CROWD).values()),
                "images without objects": sum(not len(record.labels) for record in self.records),
            }
            lines += [f"{what}: {count:,}" for what, count in special.items() if count]
        lines += [f"left out: {count:,} {reason}" for reason, count in self.left_out.items()]
        lines += [f"warning: {line}" for line in self.warning_lines()]
        return "\n  ".join(lines)

    def add_records(self, found: Annotations, role: Role, classes: ClassList | None) -> None:
        """Match the set's own classes to `classes`, and give each image the boxes that are kept."""
        own = _own_names(found, classes)
        self.declared = tuple(dict.fromkeys(own.values()))
        self.classes = classes.names if classes else self.declared
        matched = classes.match(self.declared) if classes else range(len(self.declared))
        self.matched = {name: label for name, label in zip(self.declared, matched, strict=True) if label is not None}
        self.annotated = set(self.matched.values())
        table = np.full(max(own, default=0) + 1, -1)
        for label, name in own.items():
            table[label] = self.matched.get(name, -1)

        self.left_out, self.warnings, rows = found.left_out, found.warnings, found.boxes()
        boxes, labels, kinds = rows["box"], table[rows["label"]], rows["kind"]
        self.dropped = Counter(own[label] for label in rows["label"][labels < 0].tolist())
        names = ", ".join(f"{name} {count:,}" for name, count in self.dropped.most_common())
        found.leave_out(f"{OTHER_CLASSES} ({names})", self.dropped.total())
        sizes = np.array(found.sizes).reshape(-1, 2)[rows["image"]]
        outside = (labels >= 0) & ((boxes[:, :2] >= sizes) | (boxes[:, 2:] <= 0)).any(axis=1)
        # A benchmark's own scoring counts such a box as a miss, so a test set keeps it.
        fate = "are left out" if role == "train" else "count as misses"
        for image in rows["image"][outside]:
            found.warn(f"boxes lie wholly outside their image, and {fate}", found.images[image])
        kept = (labels >= 0) & ~outside if role == "train" else labels >= 0
        boxes, labels, kinds, spans = boxes[kept], labels[kept], kinds[kept], found.spans(rows["image"][kept])
        for image, size, span in sorted(zip(found.images, found.sizes, spans, strict=True), key=lambda item: item[0]):
            self.records.append(Record(Path(image), size, boxes[span], labels[span], kinds[span]))


def _own_names(found: Annotations, classes: ClassList | None) -> dict[int, str]:
    """The class name for each label of `found`.

    Names typed box by box vary, so `Car` joins `car`, unless one image or the experiment has both.
    """
    names = {label: name for name, label in found.classes.items()}
    if found.has_class_list:
        return names
    keys = {label: (normalise(name), classes.index(name) if classes else None) for label, name in names.items()}
    rows = found.boxes()
    shown = set(zip(rows["image"].tolist(), rows["label"].tolist(), strict=True))
    apart = {key for (_, key), count in Counter((image, keys[label]) for image, label in shown).items() if count > 1}
    first: dict[tuple[str, int | None], str] = {}
    return {
        label: name if keys[label] in apart else first.setdefault(keys[label], name) for label, name in names.items()
    }
