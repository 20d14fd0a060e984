"""The thorough pass behind `cddmsl check`: decode every image, and gather what the readers found."""

import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats import Cityscapes, ImageFolder, Role, locate
from cddmsl.datasets.formats.unread import unread_labels
from cddmsl.datasets.images import decode
from cddmsl.datasets.leaks import shared_images
from cddmsl.datasets.sets import ImageSet, as_input_error, inspect_set


@dataclass
class Findings:
    """`images` and `boxes` count an image once, however many sets hold it. `boxes` leaves out crowd regions."""

    images: int
    boxes: dict[str, int]
    problems: list[str]
    warnings: list[str]
    report: str


def check_set(path: Path, image_folder: Path | None = None) -> Findings:
    """Read every split. One that is absent is only a warning, unless training or testing takes it by default."""
    spec = {"path": path, "images": image_folder}
    try:
        with as_input_error():
            reader = locate(spec, "train")
            training, testing = reader.splits("train"), reader.splits("test")
    except InputError as error:
        return examine([], [], error.args, [])
    used = {*training[:1], *testing[:1]}
    sets: dict[str | None, ImageSet] = {}
    images: list[Path] = []
    problems: list[str] = []
    warnings: list[str] = []
    for split in training or (None,):
        role: Role = "train" if split in (None, *training[:1]) else "test"
        try:
            sets[split] = inspect_set(spec | {"split": split}, role)
            problems += sets[split].problems
        except InputError as error:
            (problems if split is None or split in used else warnings).extend(error.args)
        if problems:
            # A broken label file must not hide a broken image until the next pass.
            with suppress(InputError, OSError):
                images += locate(spec | {"split": split}, role).find_images()
    if len(used) == 2 and used <= sets.keys():
        sides = ([record.image for record in sets[split].records] for split in (training[0], testing[0]))
        if shared := shared_images(*sides):
            example = " and ".join(map(str, shared[0]))
            warnings.append(f"{len(shared):,} {training[0]} images are also {testing[0]} images, such as {example}")
    # Cityscapes has polygon files beside the instance maps that are read.
    if reader.path.is_dir() and not problems and reader.name != Cityscapes.name:
        opened = {file for loaded in sets.values() for file in loaded.label_files}
        unread = list(map(str, unread_labels(reader.path, opened)))
        if unread and isinstance(reader, ImageFolder):
            problems.append(
                f"{path}: no label was read, but it holds {len(unread):,} label files, such as {unread[0]}. Name the "
                "folder or file of one set, in a format that docs/data.md lists. As unlabelled images it can be used."
            )
        if unread and sets:
            next(iter(sets.values())).warnings["label files were not read"] = unread
    return examine(list(sets.values()), images, problems, warnings)


def examine(sets: list[ImageSet], images: Iterable[Path], problems: Iterable[str], warnings: Iterable[str]) -> Findings:
    """Decode the sets' images and `images`, and add what fails to the problems already known."""
    seen: dict[Path, None] = {}
    boxes: Counter[str] = Counter()
    for loaded in sets:
        fresh = replace(loaded, records=[record for record in loaded.records if record.image not in seen])
        boxes.update(fresh.box_counts())
        seen.update(dict.fromkeys(record.image for record in fresh.records))
    seen.update(dict.fromkeys(images))

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        problems = list(dict.fromkeys([*problems, *filter(None, pool.map(_decoding_fault, seen))]))
    warnings = [warning for warning in dict.fromkeys(warnings) if warning not in problems]

    verdict = f"{len(problems):,} problem{'s' * (len(problems) > 1)}" if problems else "no problems"
    report = [
        *(loaded.summary() for loaded in sets),
        *(f"warning: {warning}" for warning in warnings),
        *(f"problem: {problem}" for problem in problems),
        f"Checked {len(seen):,} images: {verdict}.",
    ]
    in_full = [line for loaded in sets for line in loaded.warning_lines(examples=None)]
    return Findings(len(seen), dict(boxes), problems, list(dict.fromkeys(warnings + in_full)), "\n".join(report))


def _decoding_fault(image: Path) -> str | None:
    try:
        decode(image)
    except InputError as error:
        return str(error)
    return None
