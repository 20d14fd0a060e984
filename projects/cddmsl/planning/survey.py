"""Read a user's sets, and settle the classes and which images are trained on and which are scored."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.names import ClassList
from cddmsl.datasets import sets
from cddmsl.datasets.formats import locate
from cddmsl.datasets.formats.annotations import FITS_STORED_PIXELS
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.formats.splits import role_of
from cddmsl.datasets.images import read_header
from cddmsl.datasets.records import Kind
from cddmsl.datasets.unlabelled import unlabelled_records
from cddmsl.planning.classes import choose_classes, set_notes
from cddmsl.planning.parts import Part, Spec, Survey, images_of, listing, records_of
from cddmsl.planning.splitting import split

_GENERIC_NAME = re.compile(
    r"(_?annotations.*|data(set)?|instances.*|imagesets|main|(jpeg)?images|labels|train(val|ing)?\d*"
    r"|val(id(ation)?)?\d*|test|result|obj|classes|default)",
    re.IGNORECASE,
)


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
    specs, own_sets, unlabelled_parts = {}, [], []
    for name, spec in _named(labelled).items():
        with collect_problems(problems):
            specs[name], loaded = _load(spec, "train")
            if not loaded.declared:
                raise InputError(sets.no_labels(loaded.path))
            own_sets.append(loaded)
    for name, spec in _named(unlabelled).items():
        with collect_problems(problems):
            unlabelled_parts.append(Part(name, spec, unlabelled_records(spec)))
    for image in images_of(unlabelled_parts):
        with collect_problems(problems):
            read_header(image)
    if len(own_sets) < len(labelled):
        raise InputError(*problems)

    data = Survey(*choose_classes(own_sets, classes, aliases), unlabelled_parts)
    with collect_problems(problems):
        for name, loaded in sets.load_training_sets(specs, data.classes).items():
            data.labelled.append(Part(name, specs[name], loaded.records, set_notes(loaded, "train", data.aliases)))
    for name, spec in tests.items():
        with collect_problems(problems):
            data.tests.append(_given_test(name, spec, labelled[0].get("images"), data))
    if problems:
        raise InputError(*problems)

    taken = [part.name for part in data.tests + data.unlabelled]
    validations: dict[str, list[Part]] = {}
    for part in data.labelled:
        taken += validations
        name = _unused(f"{part.name}_val" if part.name in taken else part.name, taken)
        validations[name] = list(_validation_splits(name, part.spec, data))
    split(data, validations, validation_images)
    data.notes += [f"{part.spec['path']}: {note}" for part in data.labelled + data.unlabelled for note in part.notes]
    data.notes += [f"Test set {part.name}: {note}" for part in data.tests for note in part.notes]

    trained = {label for record in records_of(data.labelled) for label in record.labels.tolist()}
    if not trained:
        raise InputError("Every labelled image with a box is also a test image. Give --test other images.")
    if absent := [name for label, name in enumerate(data.classes.names) if label not in trained]:
        data.notes.append(f"No training image has a box of {listing(absent)}, so these classes are not learned.")
    return data


def _named(specs: Iterable[Spec]) -> dict[str, Spec]:
    """Each set is named after the last part of its path that is not generic: `day` for day/annotations/train.json."""
    named: dict[str, Spec] = {}
    for spec in specs:
        path = Path(spec["path"])
        names = [path.name if path.is_dir() else path.stem, *(parent.name for parent in path.parents)]
        name = next((name for name in names if name and not _GENERIC_NAME.fullmatch(name)), "set")
        # Results count a test domain as seen if an unlabelled set has its name.
        name = re.sub(r"(?<=.)[-_ ]unlabell?ed$", "", name).strip("_") or "set"
        named[_unused(name, named)] = spec
    return named


def _unused(name: str, taken: Collection[str]) -> str:
    return next(new for new in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if new not in taken)


def _load(spec: Spec, role: Role, classes: ClassList | None = None) -> tuple[Spec, sets.ImageSet]:
    """The set and its spec, which gains `exif=False` if every turned photo was labelled on its stored pixels."""
    loaded = sets.load_set(spec, role, classes)
    if loaded.exif and (stored := set(loaded.warnings.get(FITS_STORED_PIXELS, ()))):
        headers = (read_header(record.image) for record in loaded.records if str(record.image) not in stored)
        if all(header.size(True) == header.size(False) for header in headers):
            return _load(spec | {"exif": False}, role, classes)
    return spec, loaded


def _given_test(name: str, spec: Spec, shared_folder: str | None, data: Survey) -> Part:
    """A set's `test` split comes before its `val`. Labels without images may share the labelled set's `--images`."""
    specs = [spec | {"split": split} for split in locate(spec, "test").splits("test") if role_of(split) == "test"]
    specs.append(spec)
    for candidate in specs + [{"images": shared_folder} | own for own in specs if shared_folder]:
        with suppress(InputError):
            return _test_part(name, candidate, data)
    return _test_part(name, spec, data)  # Raises the error about the set as the user gave it.


def _test_part(name: str, spec: Spec, data: Survey) -> Part:
    spec, loaded = _load(spec, "test", data.classes)
    if not any(loaded.box_counts(Kind.OBJECT).values()):
        raise InputError(f"{loaded.path}: has only difficult boxes, which are not scored. Test on another set.")
    return Part(name, spec, loaded.records, set_notes(loaded, "test", data.aliases))


def _validation_splits(name: str, spec: Spec, data: Survey) -> Iterator[Part]:
    """A labelled set's own test split, and then the sets whose paths have `val` where its own has `train`."""
    if "images" in spec and (folders := _validation_paths(spec["images"])):
        spec = spec | {"images": folders[0]}
    own = [spec] if locate(spec, "train").split != locate(spec, "test").split else []
    for candidate in own + [spec | {"path": path} for path in _validation_paths(spec["path"])]:
        try:
            yield _test_part(name, candidate, data)
        except InputError as error:
            data.notes.append(f"A validation split is not used. {error.args[0]}")


def _validation_paths(training: str) -> list[str]:
    path, others = Path(training), []
    words = [("trainval", "test"), ("train", "val"), ("train", "valid"), ("train", "validation")]
    for old, new in words + [(old.title(), new.title()) for old, new in words]:
        others.append(path.with_name(path.name.replace(old, new)))
        if path.parent.name == old:
            others.append(path.parent.with_name(new) / path.name)
    return [str(other) for other in others if other != path and other.exists()]
