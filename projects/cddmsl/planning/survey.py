"""Read a user's sets, and settle the classes and which images are trained on and which are scored."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cddmsl.datasets import sets
from cddmsl.datasets.formats import locate
from cddmsl.datasets.images import read_header
from cddmsl.datasets.leaks import shared_images
from cddmsl.datasets.names import PRESETS, ClassList, normalise
from cddmsl.datasets.records import Kind, Record
from cddmsl.datasets.sets import ImageSet
from cddmsl.errors import InputError, collect_problems
from cddmsl.planning import holdout
from cddmsl.planning.recipes import HELD_OUT_SHARE

_RAREST_SHARE = 1 / 3  # Of a class's images, at most this share is held out. So one with two images keeps both.
_LISTED = 12
_SAYS_NOTHING = re.compile(
    r"(_?annotations.*|data(set)?|instances.*|imagesets|main|(jpeg)?images|labels|train(val)?\d*|val(id)?\d*|test)",
    re.IGNORECASE,
)


@dataclass
class Part:
    """A set under its name in the config. Of the images that `spec` describes, `images` are the ones in use."""

    name: str
    spec: dict[str, str]
    images: list[Path]
    records: list[Record] = field(default_factory=list)
    only: bool = False
    without: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, spec: dict[str, str], loaded: ImageSet) -> "Part":
        return cls(name, spec, [record.image for record in loaded.records], loaded.records)

    def leave_out(self, images: Collection[Path]) -> None:
        self.without += [image for image in self.images if image in images]
        self.images = [image for image in self.images if image not in images]
        self.records = [record for record in self.records if record.image not in images]


@dataclass
class Survey:
    """`validation` says where the labelled domain's test images come from, and `notes` what else a user should know."""

    classes: list[str]
    aliases: dict[str, str]
    labelled: list[Part] = field(default_factory=list)
    unlabelled: list[Part] = field(default_factory=list)
    tests: list[Part] = field(default_factory=list)
    validation: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def class_list(self) -> ClassList:
        return ClassList(self.classes, self.aliases)

    @property
    def object_size(self) -> float:
        """The median side of a training box, as a share of its image's."""
        areas = [
            np.prod(record.boxes[:, 2:] - record.boxes[:, :2], axis=1)[record.kinds != Kind.CROWD]
            / np.prod(record.size)
            for part in self.labelled
            for record in part.records
        ]
        return float(np.median(np.concatenate(areas))) ** 0.5


def survey(
    labelled: Sequence[Path],
    unlabelled: Sequence[Path],
    tests: Mapping[str, Path],
    classes: Sequence[str] | None,
    validation_images: int,
) -> Survey:
    """Paths are absolute. The labelled domain is scored on at most `validation_images` images."""
    problems: list[str] = []
    own: list[ImageSet] = []
    for path in labelled:
        with collect_problems(problems):
            own.append(loaded := sets.load_set({"path": path}, "train"))
            if not loaded.declared:
                raise InputError(f"{path}: has no labels in a known layout. Name its label file or data.yaml.")
    styles = [Part(name, {"path": str(path)}, []) for name, path in _named(unlabelled).items()]
    for part in styles:
        with collect_problems(problems):
            part.images = sets.unlabelled_images(part.spec)
        for image in part.images:
            with collect_problems(problems):
                read_header(image)
    if len(own) < len(labelled) or not all(loaded.declared for loaded in own):
        raise InputError(*problems)

    found = _choose_classes(own, classes)
    found.unlabelled = styles
    with collect_problems(problems):
        specs = {name: {"path": str(path)} for name, path in _named(labelled).items()}
        for name, loaded in sets.load_training_sets(specs, found.class_list).items():
            found.labelled.append(Part.of(name, specs[name], loaded))
            found.notes += [f"{loaded.path}: {line}" for line in loaded.warning_lines()]
    for name, path in tests.items():
        with collect_problems(problems):
            found.tests.append(_test_part(name, {"path": str(path)}, found))
    if problems:
        raise InputError(*problems)

    _separate(found, found.tests)
    _add_validation(found, validation_images)
    trained = {label for part in found.labelled for record in part.records for label in record.labels.tolist()}
    if not trained:
        raise InputError("Every labelled image with a box is also a test image. Give --test other images.")
    if absent := [name for label, name in enumerate(found.classes) if label not in trained]:
        found.notes.append(f"No training box shows {listing(absent)}, so training teaches that they never occur.")
    return found


def listing(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED + 8 else ""
    return ", ".join(names[:_LISTED] if rest else names) + rest


def _named(paths: Iterable[Path]) -> dict[str, Path]:
    """Each set is named after the nearest telling part of its path: `day` for day/annotations/train.json."""
    named: dict[str, Path] = {}
    for path in paths:
        parts = [path.name if path.is_dir() else path.stem, *(parent.name for parent in path.parents)]
        name = next((part for part in parts if part and not _SAYS_NOTHING.fullmatch(part)), "set")
        # Results count a test domain as seen if an unlabelled set has its name.
        named[_unused(re.sub(r"(?<=.)[-_ ]unlabell?ed$", "", name).strip("_") or "set", named)] = path
    return named


def _unused(name: str, taken: Collection[str]) -> str:
    return next(new for new in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if new not in taken)


def _choose_classes(own: Sequence[ImageSet], asked: Sequence[str] | None) -> Survey:
    if asked and len(asked) == 1 and asked[0] not in own[0].declared:
        asked = PRESETS.get(asked[0], asked)
    names = list(asked or filter(normalise, own[0].declared))
    aliases: dict[str, str] = {}
    wanted, notes = ClassList(names, aliases), []
    boxed = [name for loaded in own for name, count in loaded.box_counts().items() if count]
    if not asked:
        labels = set(map(wanted.index, boxed))
        if empty := [name for label, name in enumerate(names) if label not in labels]:
            notes.append(f"Left out for having no box: {listing(empty)}.")
        names = [name for name in names if name not in empty]
    if others := [name for name in dict.fromkeys(boxed) if wanted.index(name) is None]:
        notes.append(f"Other classes are left out: {listing(others)}. --classes chooses.")
    return Survey(names, aliases, notes=notes)


def _test_part(name: str, spec: dict[str, str], found: Survey) -> Part:
    loaded = sets.load_set(spec, "test", found.class_list)
    if not any(loaded.box_counts(Kind.OBJECT).values()):
        raise InputError(f"{loaded.path}: has only difficult boxes, which are not scored. Test on another set.")
    found.notes += [f"{loaded.path}: {line}" for line in loaded.warning_lines()]
    return Part.of(name, spec, loaded)


def _separate(found: Survey, tests: Sequence[Part]) -> None:
    """Keep every copy of a test image out of training."""
    tested, problems = {image: part for part in tests for image in part.images}, []
    for part in (*found.labelled, *found.unlabelled):
        if not (shared := shared_images(part.images, tested)):
            continue
        part.leave_out({image for image, _ in shared})
        names = listing(list(dict.fromkeys(tested[image].name for _, image in shared)))
        if not part.images:
            problems.append(
                f"{part.spec['path']}: all its images are also test images of {names}, so none is left to train on. "
                "Split them into two sets, or do not test on them."
            )
        found.notes.append(
            f"{part.spec['path']}: {len(shared):,} images are also test images of {names}, and are left out of "
            f"training. One is {shared[0][0].name}."
        )
    if problems:
        raise InputError(*problems)


def _add_validation(found: Survey, limit: int) -> None:
    """Make the labelled domain a test domain."""
    training = {image for part in found.labelled for image in part.images}
    given = {image: part.name for part in found.tests for image in part.images}
    added: list[Part] = []
    said = []
    for source in found.labelled:
        if not (part := _own_validation(source, training, found)):
            continue
        if covering := next(filter(None, map(given.get, part.images)), None):
            said.append(f"{covering} is a labelled set's own validation split")
            continue
        said.append(f"{part.name} is that labelled set's own validation split")
        if len(part.images) > limit:
            said[-1] += f", cut from {len(part.images):,} images to save time"
            part.images, part.only = holdout.choose(part.records, limit), True
        added.append(part)
    if not said:
        source = found.labelled[0]
        count = min(max(round(len(source.images) * HELD_OUT_SHARE), 2), limit)
        if held := holdout.choose(source.records, count, _RAREST_SHARE):
            source.leave_out(set(held))
            # Training and testing may default to different splits.
            split = locate(source.spec, "train")[1].split
            spec = source.spec | ({"split": split} if split else {})
            added.append(Part(_test_name(source, found), spec, held, only=True))
            said.append(f"{added[0].name} is held out of training, as no labelled set has validation images")
        else:
            said.append("the labelled images are too few to hold any out")
    _separate(found, added)
    found.tests, found.validation = added + found.tests, "; ".join(said)


def _test_name(source: Part, found: Survey) -> str:
    taken = [part.name for part in (*found.tests, *found.unlabelled)]
    return _unused(f"{source.name}_val" if source.name in taken else source.name, taken)


def _own_validation(source: Part, training: Collection[Path], found: Survey) -> Part | None:
    for spec in _validation_specs(source.spec):
        try:
            part = _test_part(_test_name(source, found), spec, found)
        except InputError as error:
            found.notes.append(f"Validation images are passed over. {error.args[0]}")
        else:
            # Some sets name or copy their training images as `val`.
            if 2 * len(shared_images(part.images, training)) < len(part.images):
                return part
    return None


def _validation_specs(spec: dict[str, str]) -> Iterator[dict[str, str]]:
    """The set's own test split, and then paths like its own with `val` for `train`."""
    if locate(spec, "train")[1].split != locate(spec, "test")[1].split:
        yield spec
    path = Path(spec["path"])
    for old, new in (("trainval", "test"), ("train", "val"), ("train", "valid")):
        beside = path.with_name(path.name.replace(old, new))
        cousin = path.parent.with_name(new) / path.name if path.parent.name == old else path
        yield from ({"path": str(other)} for other in (beside, cousin) if other != path and other.exists())
