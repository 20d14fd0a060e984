"""Settle a plan's classes, and say what each set loses by them."""

import shlex
from collections.abc import Mapping, Sequence

from cddmsl.common.errors import InputError
from cddmsl.common.names import PRESETS, ClassList, normalise
from cddmsl.datasets.formats.source import Role
from cddmsl.datasets.sets import OTHER_CLASSES, ImageSet
from cddmsl.planning.parts import listing


def choose_classes(
    own: Sequence[ImageSet], asked: Sequence[str] | None, aliases: Mapping[str, str]
) -> tuple[ClassList, dict[str, str | None]]:
    """The classes and their aliases. `own` are the labelled sets under their own names."""
    if asked and len(asked) == 1 and not any(asked[0] in loaded.declared for loaded in own):
        asked = PRESETS.get(asked[0], asked)
    names = list(asked or _classes_with_boxes(own, aliases))
    plain = ClassList(names)
    if unknown := [name for other, name in aliases.items() if other != name and plain.index(name) is None]:
        raise InputError(f"--alias leads to {unknown[0]!r}, which is no class. Choose from {names}.")
    classes = ClassList(names, aliases)
    # One set's `k` is not its `K`. That must also hold for a test set that declares only `k`.
    apart = [
        name
        for loaded in own
        for name, label in zip(loaded.declared, classes.match(loaded.declared), strict=True)
        if label is None and classes.match([name]) != [None]
    ]
    all_aliases = {**dict.fromkeys(apart), **aliases}
    return ClassList(names, all_aliases), all_aliases


def _classes_with_boxes(own: Sequence[ImageSet], aliases: Mapping[str, str]) -> list[str]:
    targets = list(dict.fromkeys(name for other, name in aliases.items() if other != name))
    names: list[str] = []
    for loaded in own:
        known = list(dict.fromkeys(names + targets))
        labels = ClassList(known, aliases).match(loaded.declared) if known else [None] * len(loaded.declared)
        for (name, boxes), label in zip(loaded.box_counts().items(), labels, strict=True):
            if boxes and normalise(name):
                names.append(name if label is None else known[label])
    return list(dict.fromkeys(names))


def set_notes(loaded: ImageSet, role: Role, aliases: Mapping[str, str | None]) -> list[str]:
    """What a set that was read with the plan's classes drops, renames or lacks."""
    notes, classes = [], loaded.classes
    lacking = [name for label, name in enumerate(classes) if label not in loaded.matched.values()]
    if loaded.dropped:
        counts = listing([f"{name} ({count:,})" for name, count in loaded.dropped.most_common()])
        flag = shlex.quote(f"{next(iter(loaded.dropped))}={lacking[0] if len(lacking) == 1 else 'CLASS'}")
        fate = "are not trained on, unless you add them to --classes" if role == "train" else "are not scored"
        notes.append(f"The boxes of {counts} {fate}. If that is another name for a class, add --alias {flag}.")
    if role == "train":
        if lacking:
            notes.append(
                f"This set does not label {listing(lacking)}, so those classes are not learned from its images. "
                "If it uses another name, add --alias OTHER=CLASS."
            )
        if empty := [name for name in loaded.declared if name not in loaded.matched and name not in loaded.dropped]:
            notes.append(f"These classes are left out, because they have no box: {listing(empty)}.")
    elif unscored := [name for name, count in loaded.box_counts().items() if not count]:
        notes.append(f"This set cannot score {listing(unscored)}, because it has no such box.")
    if synonyms := [
        f"{name} as {classes[label]}"
        for name, label in loaded.matched.items()
        if normalise(name) not in (normalise(classes[label]), *map(normalise, aliases))
    ]:
        notes.append(f"Synonyms are joined: {listing(synonyms)}. To keep a name apart, add --alias NAME=NAME.")
    notes += [f"Left out: {n:,} {why}." for why, n in loaded.left_out.items() if not why.startswith(OTHER_CLASSES)]
    return notes + loaded.warning_lines()
