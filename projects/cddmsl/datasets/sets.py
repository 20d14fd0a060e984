"""Load a set in any format, or say what is wrong with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList, normalise
from cddmsl.datasets.cache import read_cached
from cddmsl.datasets.formats import ImageFolder, Reader, Role, Source, locate
from cddmsl.datasets.formats.unread import unread_labels
from cddmsl.datasets.image_set import OTHER_CLASSES as OTHER_CLASSES
from cddmsl.datasets.image_set import ImageSet
from cddmsl.datasets.subsets import selector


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
    with as_input_error():
        reader = locate(spec, "train", labelled=False)
        if absent := _absent(reader, labels=False):
            raise InputError(*absent)
        if images := list(filter(selector(reader.source), reader.images())):
            return images
    raise InputError(_no_images(reader.source))


def missing(spec: Mapping, role: Role = "test", labelled: bool = True) -> list[str]:
    """One line for each file or folder of the set that does not exist. An unlabelled domain needs no labels."""
    with as_input_error():
        return _absent(locate(spec, role, labelled), labelled)


def inspect_set(spec: Mapping, role: Role, classes: ClassList | None = None) -> ImageSet:
    """As `load_set`, but a set with bad files is returned with its `problems` and whatever could be read."""
    with as_input_error():
        reader = locate(spec, role)
        if absent := _absent(reader):
            raise InputError(*absent)
        source, selected = reader.source, selector(reader.source)
    found = read_cached(reader)
    loaded = ImageSet(reader.path, reader.name, found.split, exif=source.exif, label_files=found.label_files)
    loaded.add_records(found, role, classes)
    if source.only or source.without:
        loaded.records = [record for record in loaded.records if selected(record.image)]
        loaded.split += f", {len(loaded.records):,} of its {len(found.images):,} images"
    loaded.problems = list(dict.fromkeys(found.problems)) or _why_unusable(loaded, reader, classes)
    return loaded


def _why_unusable(loaded: ImageSet, reader: Reader, classes: ClassList | None) -> list[str]:
    if not loaded.records:
        return [_no_images(reader.source)]
    if isinstance(reader, ImageFolder):
        return [no_labels(reader.path)] if classes else []
    if any(loaded.box_counts().values()):
        return []
    mend = "Correct the classes, or add aliases, as with `cddmsl init --alias OTHER=CLASS`."
    expected = f" Expected: {', '.join(classes.names)}. {mend}" if classes else ""
    its_own = ", ".join(loaded.declared) or "none"
    warnings = "".join(f" {line}." for line in loaded.warning_lines(examples=1))
    return [f"{reader.path} ({loaded.split}): has no usable box.{warnings} Its classes: {its_own}.{expected}"]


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


def _absent(reader: Reader, labels: bool = True) -> list[str]:
    origin = f" Get it from {reader.source.source.rstrip('.')}." if reader.source.source else ""
    kind = "" if isinstance(reader, ImageFolder) else f"{reader.name} "
    return [
        f"{path}: is missing. The {kind}{piece} goes there.{origin}"
        for piece, path in reader.pieces.items()
        if not path.exists() and (labels or not piece.startswith("label"))
    ]


def no_labels(path: Path) -> str:
    """The problem with a plain folder of images where a labelled set is needed."""
    unread = [str(file.relative_to(path)) for file in unread_labels(path)[:3]] if path.is_dir() else []
    named = f" These files were not read: {', '.join(unread)}." if unread else ""
    return f"{path}: has no labels in a known layout.{named} Name its label file or data.yaml."


def _no_images(source: Source) -> str:
    if image_list := source.only or source.without:
        return f"{source.path}: has no images left after applying {image_list}. Correct that list, or the path."
    return f"{source.path}: has no images or videos of a type that is read (see docs/pictures.md)."


@contextmanager
def as_input_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be opened ({error.strerror}).") from None
