"""Choose the labelled domain's test images, and keep test images and their siblings out of training."""

from collections.abc import Mapping, Sequence
from itertools import chain

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats import locate
from cddmsl.datasets.leaks import shared_images
from cddmsl.datasets.records import Kind
from cddmsl.planning import holdout
from cddmsl.planning.parts import Part, Survey, images_of, listing
from cddmsl.planning.recipes import HELD_OUT_SHARE
from cddmsl.planning.siblings import Siblings

_RAREST_SHARE = 1 / 3  # Of a class's images, at most this share is held out. So one with two images keeps both.


def split(data: Survey, validations: Mapping[str, Sequence[Part]], limit: int) -> None:
    """Add the labelled domain's test sets to `data`.

    Args:
        validations: For each labelled set in turn, its name as a test set and the splits that may validate it.
        limit: The most images on which a labelled set is scored.
    """
    siblings = Siblings(images_of(chain(data.labelled, data.tests, *validations.values())))
    _remove_copies(data, data.tests)
    _remove_siblings(data, siblings)
    given = {image: part.name for part in data.tests for image in part.images}
    training = images_of(data.labelled)
    seen, added = siblings.of(training), []
    for source, candidates in zip(data.labelled, validations.values(), strict=True):
        for part in candidates:
            if covering := [given[image] for image in part.images if image in given]:
                data.validation.append(f"The set {covering[0]} is a labelled set's own validation split.")
                break
            copies = {image for image, _ in shared_images(part.images, training)}
            part.leave_out(seen | copies, "are not scored, because they are copies or frames of training images")
            if len(part.without) <= len(part.records) and any(Kind.OBJECT in record.kinds for record in part.records):
                data.validation.append(f"The set {part.name} is that labelled set's own validation split.")
                added.append(part)
                break
            source.notes.append("Its validation images are not used, as most are copies or frames of training images.")
    if not data.validation:
        added = _hold_out(data, next(iter(validations)), siblings, limit)
    for part in added:
        if len(part.records) > limit:
            data.validation.append(f"To save time, {part.name} is a sample of {len(part.records):,} images.")
            part.records, part.only = holdout.choose(part.records, limit), True
    _remove_copies(data, added)
    data.tests = added + data.tests


def _remove_copies(data: Survey, tests: Sequence[Part]) -> None:
    """No file with a test image's bytes is trained on, with or without labels."""
    tested, problems = {image: part.name for part in tests for image in part.images}, []
    for part in data.labelled + data.unlabelled:
        shared = dict(shared_images(part.images, tested))
        names = listing(dict.fromkeys(tested[image] for image in shared.values()))
        part.leave_out(shared, f"are also test images of {names}, and are left out of training")
        if shared and not part.records:
            problems.append(
                f"{part.spec['path']}: all its images are also test images of {names}, so none is left to train "
                "on. Split them into two sets, or do not test on them."
            )
    if problems:
        raise InputError(*problems)


def _remove_siblings(data: Survey, siblings: Siblings) -> None:
    """A given test set is never changed, so training gives way, but not by more than half of a set."""
    near, copies = (siblings.of(images_of(data.tests), frames) for frames in (True, False))
    for part in data.labelled:
        for images in (near, copies):
            if 2 * len(images.intersection(part.images)) <= len(part.records):
                part.leave_out(images, "are copies or nearby frames of test images, and are left out of training")
                break
        if near.intersection(part.images):
            part.notes.append(
                "Most of its images are copies or nearby frames of --test images, so those scores will be too "
                "high. Test on other photos or another clip."
            )


def _hold_out(data: Survey, name: str, siblings: Siblings, limit: int) -> list[Part]:
    """Whole scenes of the first set if it can spare any, or else an unbroken part of one."""
    source = data.labelled[0]
    count = min(max(round(len(source.records) * HELD_OUT_SHARE), 2), limit)
    for largest, part_size in ((int(len(source.records) * _RAREST_SHARE), count), (count, count), (1, 1)):
        groups = siblings.groups(source.images, largest, part_size)
        records = holdout.choose(source.records, count, _RAREST_SHARE, groups)
        held = {record.image for record in records}
        near = siblings.of(held)
        if held and any(len(record.labels) for record in source.records if record.image not in near):
            break
    else:
        data.validation.append("There are too few labelled images to keep some for testing.")
        return []
    for part in data.labelled:
        part.leave_out(held)
        part.leave_out(near, "are not used, to leave a gap between the training images and the test images")
    data.validation.append(f"The test images of {name} are kept out of training.")
    own_split = locate(source.spec, "train").split  # Training and testing may default to different splits.
    return [Part(name, source.spec | ({"split": own_split} if own_split else {}), records, only=True)]
