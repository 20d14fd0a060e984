"""Load a set in any format, match it to a class list, and account for everything in it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList, normalise
from cddmsl.datasets.cache import cached
from cddmsl.datasets.formats import Format, folder, locate
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.unread import unread_labels
from cddmsl.datasets.images import UNREAD
from cddmsl.datasets.records import Kind, Record
from cddmsl.datasets.subsets import selector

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
        warnings: the files concerned, for each kind of doubt.
        problems: what makes the set unusable. Empty unless it comes from `inspect_set`.
    """

    path: Path
    format: str
    split: str
    classes: tuple[str, ...]
    records: list[Record]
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
        """One line for each kind of doubt, naming that many files, or all."""
        lines = []
        for doubt, subjects in self.warnings.items():
            named = subjects[:examples]
            rest = f" and {len(subjects) - len(named):,} more" if len(named) < len(subjects) else ""
            lines.append(f"{len(subjects):,} {doubt}: {', '.join(named)}{rest}")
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


def load_set(spec: Mapping, role: Role, classes: ClassList | None = None) -> ImageSet:
    """Read the set that `spec` describes. Labels index `classes`, or without it the set's own classes."""
    loaded = inspect_set(spec, role, classes)
    if loaded.problems:
        raise InputError(*loaded.problems)
    return loaded


def load_training_sets(specs: Mapping[str, Mapping], classes: ClassList) -> dict[str, ImageSet]:
    """Read every set, and refuse a configured class that none of them knows."""
    sets, problems = {}, []
    for name, spec in specs.items():
        try:
            sets[name] = inspect_set(spec, "train", classes)
            problems += sets[name].problems
        except InputError as error:
            problems += error.args
    # A set that could not be read may hold the very class that seems to be absent.
    if sets and len(sets) == len(specs) and all(loaded.declared for loaded in sets.values()):
        problems += _unknown_classes(list(sets.values()), classes)
    if problems:
        raise InputError(*problems)
    # With no example to balance it, the loss would teach that a class never occurs.
    shown = {label for loaded in sets.values() for label, count in enumerate(loaded.box_counts().values()) if count}
    for loaded in sets.values():
        loaded.annotated &= shown
    return sets


def unlabelled_images(spec: Mapping) -> list[Path]:
    """The images of a set's training split, sorted. No label file is opened, and none has to exist."""
    with _as_input_error():
        reader, source = locate(spec, "train", labelled=False)
        if absent := _absent(reader, source, labels=False):
            raise InputError(*absent)
        if images := list(filter(selector(source), reader.images(source))):
            return images
    raise InputError(_no_images(source))


def missing(spec: Mapping, role: Role = "test", labelled: bool = True) -> list[str]:
    """One line for each file or folder of the set that does not exist. An unlabelled domain needs no labels."""
    with _as_input_error():
        return _absent(*locate(spec, role, labelled), labels=labelled)


def inspect_set(spec: Mapping, role: Role, classes: ClassList | None = None) -> ImageSet:
    """As `load_set`, but a set with bad files is returned with its `problems` and whatever could be read."""
    with _as_input_error():
        reader, source = locate(spec, role)
        if absent := _absent(reader, source):
            raise InputError(*absent)
        places, selected = reader.pieces(source), selector(source)

    def read(files: Files) -> Annotations:
        found = Annotations(source.exif)
        with found.noting(source.path):
            reader.read(source, files, found)
        for picture in files.unread:
            found.warn(UNREAD, picture)
        return found

    found = cached(repr((reader.NAME, replace(source, source=None, only=None, without=None), places)), read)
    loaded = ImageSet(
        path=source.path,
        format=reader.NAME,
        split=found.split,
        classes=(),
        records=[],
        exif=source.exif,
        left_out=found.left_out,
        warnings=found.warnings,
        label_files=found.label_files,
        problems=list(dict.fromkeys(found.problems)),
    )
    _fill(loaded, found, role, classes)
    if source.only or source.without:
        loaded.records = [record for record in loaded.records if selected(record.image)]
        loaded.split += f", {len(loaded.records):,} of its {len(found.images):,} images"
    if loaded.problems:
        return loaded
    if not loaded.records:
        loaded.problems.append(_no_images(source))
    elif reader is folder:
        if classes:
            loaded.problems.append(no_labels(source.path))
    elif not any(loaded.box_counts().values()):
        mend = "Correct the classes, or add aliases, as with `cddmsl init --alias OTHER=CLASS`."
        expected = f" Expected: {', '.join(classes.names)}. {mend}" if classes else ""
        its_own = ", ".join(loaded.declared) or "none"
        doubts = "".join(f" {line}." for line in loaded.warning_lines(examples=1))
        loaded.problems.append(
            f"{source.path} ({loaded.split}): has no usable box.{doubts} Its classes: {its_own}.{expected}"
        )
    return loaded


def _fill(loaded: ImageSet, found: Annotations, role: Role, classes: ClassList | None) -> None:
    """Give `loaded` its classes and records."""
    own = _own_names(found, classes)
    loaded.declared = tuple(dict.fromkeys(own.values()))
    loaded.classes = classes.names if classes else loaded.declared
    matched = classes.match(loaded.declared) if classes else range(len(loaded.declared))
    loaded.matched = {name: label for name, label in zip(loaded.declared, matched, strict=True) if label is not None}
    loaded.annotated = set(loaded.matched.values())
    table = np.full(max(own, default=0) + 1, -1)
    for label, name in own.items():
        table[label] = loaded.matched.get(name, -1)

    rows = found.boxes()
    keep = table[rows["label"]] >= 0
    loaded.dropped = Counter(own[label] for label in rows["label"][~keep].tolist())
    if others := loaded.dropped:
        names = ", ".join(f"{name} {count:,}" for name, count in others.most_common())
        found.leave_out(f"{OTHER_CLASSES} ({names})", others.total())
    sizes = np.array(found.sizes).reshape(-1, 2)[rows["image"]]
    outside = keep & ((rows["box"][:, :2] >= sizes) | (rows["box"][:, 2:] <= 0)).any(axis=1)
    # A benchmark's own scoring counts such a box as a miss, so a test set keeps it.
    fate = "are left out" if role == "train" else "count as misses"
    for image in rows["image"][outside]:
        found.warn(f"boxes lie wholly outside their image, and {fate}", found.images[image])
    kept = np.flatnonzero(keep & ~outside if role == "train" else keep)

    kept = kept[np.argsort(rows["image"][kept], kind="stable")]
    boxes, labels, kinds = rows["box"][kept], table[rows["label"][kept]], rows["kind"][kept]
    starts = np.searchsorted(rows["image"][kept], np.arange(len(found.images) + 1)).tolist()
    for number in sorted(range(len(found.images)), key=found.images.__getitem__):
        span = slice(starts[number], starts[number + 1])
        record = Record(Path(found.images[number]), found.sizes[number], boxes[span], labels[span], kinds[span])
        loaded.records.append(record)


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


def _unknown_classes(sets: list[ImageSet], classes: ClassList) -> list[str]:
    declared = {normalise(name): name for loaded in sets for name in loaded.declared}
    known = {label for loaded in sets for label in loaded.matched.values()}
    where = " or ".join(str(loaded.path) for loaded in sets)
    problems = []
    for label, name in enumerate(classes.names):
        if label not in known:
            near = get_close_matches(normalise(name), declared, n=1)
            mend = f"Did you mean {declared[near[0]]!r}?" if near else f"It has: {', '.join(declared.values())}."
            problems.append(f"The class {name!r} is not in {where}. {mend}")
    return problems


def _absent(reader: Format, source: Source, labels: bool = True) -> list[str]:
    origin = f" Get it from {source.source.rstrip('.')}." if source.source else ""
    return [
        f"{path}: is missing. The {'' if reader is folder else reader.NAME + ' '}{piece} goes there.{origin}"
        for piece, path in reader.pieces(source).items()
        if not path.exists() and (labels or not piece.startswith("label"))
    ]


def no_labels(path: Path) -> str:
    """The problem with a plain folder of images where a labelled set is needed."""
    unread = [str(file.relative_to(path)) for file in unread_labels(path)[:_EXAMPLES]] if path.is_dir() else []
    named = f" These files were not read: {', '.join(unread)}." if unread else ""
    return f"{path}: has no labels in a known layout.{named} Name its label file or data.yaml."


def _no_images(source: Source) -> str:
    if image_list := source.only or source.without:
        return f"{source.path}: has no images left after applying {image_list}. Correct that list, or the path."
    return f"{source.path}: has no images or videos of a type that is read (see docs/pictures.md)."


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be opened ({error.strerror}).") from None
