"""Read a user's sets, and settle the classes and which images are trained on and which are scored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.names import ClassList
from cddmsl.datasets import sets
from cddmsl.datasets.formats import locate
from cddmsl.datasets.formats.splits import role_of
from cddmsl.datasets.images import read_header
from cddmsl.datasets.records import Kind, Record
from cddmsl.datasets.sets import ImageSet
from cddmsl.planning import parts
from cddmsl.planning.classes import choose_classes, set_notes
from cddmsl.planning.parts import Part, Spec, listing, named, unused
from cddmsl.planning.splitting import Splitter


@dataclass
class Survey:
    """`validation` says where the labelled domain's test images come from, and `notes` what else a user should know."""

    classes: list[str]
    aliases: dict[str, str | None]
    labelled: list[Part] = field(default_factory=list)
    unlabelled: list[Part] = field(default_factory=list)
    tests: list[Part] = field(default_factory=list)
    validation: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def class_list(self) -> ClassList:
        return ClassList(self.classes, self.aliases)

    @property
    def training_records(self) -> list[Record]:
        return [record for part in self.labelled for record in part.records]

    @property
    def object_size(self) -> float:
        """The median side of a training box, as a share of its image's."""
        areas = [
            np.prod(record.boxes[:, 2:] - record.boxes[:, :2], axis=1)[record.kinds != Kind.CROWD]
            / np.prod(record.size)
            for record in self.training_records
        ]
        return float(np.median(np.concatenate(areas))) ** 0.5


def survey(
    labelled: Sequence[Spec],
    unlabelled: Sequence[Spec],
    tests: Mapping[str, Spec],
    classes: Sequence[str] | None,
    aliases: Mapping[str, str],
    validation_images: int,
) -> Survey:
    """Paths are absolute. The labelled domain is scored on at most `validation_images` images."""
    problems: list[str] = []
    specs: dict[str, Spec] = {}
    own: list[ImageSet] = []
    for name, spec in named(labelled).items():
        with collect_problems(problems):
            specs[name], loaded = parts.load(spec, "train")
            if not loaded.declared:
                raise InputError(sets.no_labels(loaded.path))
            own.append(loaded)
    styles = [Part(name, spec, []) for name, spec in named(unlabelled).items()]
    for part in styles:
        with collect_problems(problems):
            part.images = sets.unlabelled_images(part.spec)
        for image in part.images:
            with collect_problems(problems):
                read_header(image)
    if len(own) < len(labelled):
        raise InputError(*problems)

    found = Survey(*choose_classes(own, classes, aliases), unlabelled=styles)
    with collect_problems(problems):
        for name, loaded in sets.load_training_sets(specs, found.class_list).items():
            found.labelled.append(part := Part.of(name, specs[name], loaded.records))
            part.notes = set_notes(loaded, "train", found.aliases)
    for name, spec in tests.items():
        with collect_problems(problems):
            found.tests.append(_given_test(name, spec, labelled[0].get("images"), found))
    if problems:
        raise InputError(*problems)
    _split(found, validation_images)
    return found


def _split(found: Survey, limit: int) -> None:
    names = [part.name for part in (*found.tests, *found.unlabelled)]
    candidates = {}
    for source in found.labelled:
        names.append(name := unused(f"{source.name}_val" if source.name in names else source.name, names))
        candidates[name] = list(_own_validations(name, source, found))
    added, found.validation = Splitter(found.labelled, found.unlabelled, found.tests, candidates, limit).split()
    found.tests = added + found.tests
    for part in (*found.labelled, *found.unlabelled):
        found.notes += [f"{part.spec['path']}: {note}" for note in part.notes]
    for part in found.tests:
        found.notes += [f"Test set {part.name}: {note}" for note in part.notes]

    trained = {label for record in found.training_records for label in record.labels.tolist()}
    if not trained:
        raise InputError("Every labelled image with a box is also a test image. Give --test other images.")
    if absent := [name for label, name in enumerate(found.classes) if label not in trained]:
        found.notes.append(f"No training box shows {listing(absent)}, so training teaches nothing about that.")


def _given_test(name: str, spec: Spec, shared_folder: str | None, found: Survey) -> Part:
    """A set's `test` split comes before its `val`. Labels without images may share the labelled set's `--images`."""
    reader, source = locate(spec, "test")
    splits = [split for split in reader.splits(source.path, "test") if role_of(split) == "test"]
    specs = [*(spec | {"split": split} for split in splits), spec]
    shared = [{"images": shared_folder} | own for own in specs if shared_folder]
    for candidate in specs + shared:
        with suppress(InputError):
            return _test_part(name, candidate, found)
    return _test_part(name, spec, found)


def _test_part(name: str, spec: Spec, found: Survey) -> Part:
    spec, loaded = parts.load(spec, "test", found.class_list)
    if not any(loaded.box_counts(Kind.OBJECT).values()):
        raise InputError(f"{loaded.path}: has only difficult boxes, which are not scored. Test on another set.")
    part = Part.of(name, spec, loaded.records)
    part.notes = set_notes(loaded, "test", found.aliases)
    return part


def _own_validations(name: str, source: Part, found: Survey) -> Iterator[Part]:
    for spec in _validation_specs(source.spec):
        try:
            yield _test_part(name, spec, found)
        except InputError as error:
            found.notes.append(f"Validation images are passed over. {error.args[0]}")


def _validation_specs(spec: Spec) -> Iterator[Spec]:
    """The set's own test split, and then paths like its own with `val` for `train`."""
    folders = [{"images": folder} for folder in _beside(spec["images"])] if "images" in spec else []
    spec = spec | next(iter(folders), {})
    if locate(spec, "train")[1].split != locate(spec, "test")[1].split:
        yield spec
    yield from (spec | {"path": path} for path in _beside(spec["path"]))


def _beside(training: str) -> list[str]:
    path, found = Path(training), []
    words = [("trainval", "test"), ("train", "val"), ("train", "valid"), ("train", "validation")]
    for old, new in words + [(old.title(), new.title()) for old, new in words]:
        found.append(path.with_name(path.name.replace(old, new)))
        found += [path.parent.with_name(new) / path.name] if path.parent.name == old else []
    return [str(other) for other in found if other != path and other.exists()]
