"""Choose the labelled domain's test images, and keep test images and their siblings out of training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats import locate
from cddmsl.datasets.leaks import shared_images
from cddmsl.datasets.records import Kind
from cddmsl.planning import holdout
from cddmsl.planning.parts import Part, listing
from cddmsl.planning.recipes import HELD_OUT_SHARE
from cddmsl.planning.siblings import Siblings

_RAREST_SHARE = 1 / 3  # Of a class's images, at most this share is held out. So one with two images keeps both.


class Splitter:
    """Changes the parts that it is given.

    Args:
        validations: For each labelled set in turn, its name as a test set and the splits that may validate it.
        limit: The most images on which a labelled set is scored.
    """

    def __init__(
        self,
        labelled: Sequence[Part],
        unlabelled: Sequence[Part],
        tests: Sequence[Part],
        validations: Mapping[str, Sequence[Part]],
        limit: int,
    ) -> None:
        self.labelled, self.unlabelled, self.tests = labelled, unlabelled, tests
        self.validations, self.limit = validations, limit
        parts = [*labelled, *tests, *(part for own in validations.values() for part in own)]
        self.siblings = Siblings(image for part in parts for image in part.images)

    def split(self) -> tuple[list[Part], str]:
        """The test sets of the labelled domain, and where they come from."""
        self._remove_copies(self.tests)
        self._remove_siblings()
        given = {image: part.name for part in self.tests for image in part.images}
        seen = self.siblings.of(image for part in self.labelled for image in part.images)
        added, said = [], []
        for source, candidates in zip(self.labelled, self.validations.values(), strict=True):
            for part in candidates:
                if covering := next(filter(None, map(given.get, part.images)), None):
                    said.append(f"{covering} is a labelled set's own validation split")
                    break
                if self._keep_unseen(part, seen):
                    said.append(f"{part.name} is that labelled set's own validation split{self._cut(part)}")
                    added.append(part)
                    break
                source.notes.append(
                    "its validation images are not used, as most are copies or frames of training images."
                )
        if not said:
            added = self._hold_out()
            said = [f"{part.name} is held out of training{self._cut(part)}" for part in added]
        self._remove_copies(added)
        return added, "; ".join(said) or "the labelled images are too few to hold any out"

    def _remove_copies(self, tests: Sequence[Part]) -> None:
        """No file with a test image's bytes is trained on, with or without labels."""
        tested, problems = {image: part for part in tests for image in part.images}, []
        for part in (*self.labelled, *self.unlabelled):
            if not (shared := shared_images(part.images, tested)):
                continue
            part.leave_out({image for image, _ in shared})
            names = listing(list(dict.fromkeys(tested[image].name for _, image in shared)))
            if not part.images:
                problems.append(
                    f"{part.spec['path']}: all its images are also test images of {names}, so none is left to train "
                    "on. Split them into two sets, or do not test on them."
                )
            part.notes.append(
                f"{len(shared):,} images are also test images of {names}, and are left out of training. "
                f"One is {shared[0][0].name}."
            )
        if problems:
            raise InputError(*problems)

    def _remove_siblings(self) -> None:
        """A given test set is never changed, so training gives way, but not by more than half of a set."""
        tested = [image for part in self.tests for image in part.images]
        near, copies = self.siblings.of(tested), self.siblings.of(tested, frames=False)
        for part in self.labelled:
            options = (own.intersection(part.images) for own in (near, copies, set()))
            if removed := next(own for own in options if 2 * len(own) <= len(part.images)):
                part.leave_out(removed)
                part.notes.append(
                    f"{len(removed):,} images are copies or nearby frames of test images, and are left out of "
                    f"training. One is {min(removed).name}."
                )
            if near.intersection(part.images):
                part.notes.append(
                    "most of its images are copies or nearby frames of --test images, so those scores will be too "
                    "high. Test on other photos or another clip."
                )

    def _keep_unseen(self, part: Part, seen: set[Path]) -> bool:
        """Drop the validation images with a sibling in training. False if too little is left to score."""
        training = [image for own in self.labelled for image in own.images]
        known = seen.intersection(part.images) | {image for image, _ in shared_images(part.images, training)}
        part.leave_out(known)
        if known:
            part.notes.append(f"{len(known):,} images are not scored, as they are copies or frames of training images.")
        return len(known) <= len(part.images) and any(Kind.OBJECT in record.kinds for record in part.records)

    def _cut(self, part: Part) -> str:
        if (count := len(part.images)) <= self.limit:
            return ""
        part.records, part.only = holdout.choose(part.records, self.limit), True
        part.images = [record.image for record in part.records]
        return f", cut from {count:,} images to save time"

    def _hold_out(self) -> list[Part]:
        """Whole scenes of the first set if it can spare any, or else an unbroken part of one."""
        source, name = self.labelled[0], next(iter(self.validations))
        count = min(max(round(len(source.images) * HELD_OUT_SHARE), 2), self.limit)
        for largest, part_size in ((int(len(source.images) * _RAREST_SHARE), count), (count, count), (1, 1)):
            groups = self.siblings.groups(source.images, largest, part_size)
            records = holdout.choose(source.records, count, _RAREST_SHARE, groups)
            near = self.siblings.of(held := {record.image for record in records})
            if held and any(len(record.labels) for record in source.records if record.image not in near):
                break
        else:
            return []
        for part in self.labelled:
            if gap := near.intersection(part.images) - held:
                part.notes.append(
                    f"{len(gap):,} images are not used, to leave a gap between training and held-out ones."
                )
            part.leave_out(near)
        split = locate(source.spec, "train")[1].split  # Training and testing may default to different splits.
        return [Part.of(name, source.spec | ({"split": split} if split else {}), records, only=True)]
