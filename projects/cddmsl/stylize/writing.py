"""A folder of twins that `FolderTwins` can pair, written so that any interruption loses one picture at most."""

import json
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonpath, normpath, relpath
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.output_folder import OutputFolder
from cddmsl.common.progress import track
from cddmsl.datasets import sets
from cddmsl.datasets.images import decode, encode, fold, list_images
from cddmsl.datasets.ledger import TWINS_RECORD
from cddmsl.stylize.translators import GeneratorTranslator, StyleTranslator

Translator = GeneratorTranslator | StyleTranslator


def find_pictures(given: Path, out: Path, problems: list[str]) -> list[Path]:
    """The pictures of a folder, or of a set's training split, without the twins in `out`."""
    spec = {"path": str(given.expanduser().absolute())}
    if given.suffix.lower() == ".json":  # Only the label file says which pictures belong to such a set.
        found = sets.inspect_set(spec, "train")
        images = [record.image for record in found.records]
        problems += found.problems
    else:
        images = sets.unlabelled_images(spec)
    twins = out.resolve()
    outside = [image for image in images if twins not in image.resolve().parents]
    if images and not outside:
        raise InputError(f"The pictures of {given} lie in the output folder. Choose another --out.")
    return outside


def write_twins(
    sources: Sequence[Path], out: Path, translator: Translator, max_side: int | None, exif: bool
) -> tuple[int, int]:
    """Returns how many twins were written and how many existed. Bad pictures are reported after the rest is done."""
    problems: list[str] = []
    images = list(dict.fromkeys(image for given in sources for image in find_pictures(given, out, problems)))
    if not images:
        raise InputError(*problems)
    folder, written = OutputFolder(out, "stylize"), 0
    with folder.locked():
        root = _claim(folder, images, translator.settings | {"max_side": max_side, "exif": exif})
        twins = _twin_names(images, root, problems)
        wanted = {image: name for image, name in twins.items() if not (out / name).exists()}
        for image, name in track(wanted.items(), "Stylising"):
            with collect_problems(problems), folder.writing(name) as partial:
                encode(_stylise(image, translator, max_side, exif), partial)
                written += 1
    if problems:
        problems[-1] += f"\nThe other twins are in {out}, {written:,} of them new. Run again to add the rest."
        raise InputError(*problems)
    return written, len(twins) - len(wanted)


def _stylise(source: Path, translator: Translator, max_side: int | None, exif: bool) -> np.ndarray:
    image = decode(source, exif)
    size = image.shape[1::-1]
    if not max_side or max(size) <= max_side:
        return translator(image, source)
    smaller = [max(1, round(side * max_side / max(size))) for side in size]
    twin = translator(cv2.resize(image, smaller, interpolation=cv2.INTER_AREA), source)
    return cv2.resize(twin, size, interpolation=cv2.INTER_CUBIC)


def _claim(folder: OutputFolder, images: Sequence[Path], settings: dict[str, Any]) -> Path:
    """Record how the folder's twins are made, or insist on it. Returns the source folder that it mirrors."""
    out = folder.path
    if not list_images(out):
        root = _shared_folder(images)
        with folder.writing(TWINS_RECORD, replace=True) as partial:  # A relative path lets both folders move together.
            partial.write_text(json.dumps({"mirrors": relpath(root, out), "settings": settings}, indent=2))
        return root
    try:
        earlier = json.loads((out / TWINS_RECORD).read_text())
        root, before = Path(normpath(out.absolute() / earlier["mirrors"])), dict(earlier["settings"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{out} holds pictures, but no readable {TWINS_RECORD} about them. Choose another --out."
        ) from None
    if changed := [key for key in before | settings if before.get(key) != settings.get(key)]:
        changes = "; ".join(f"{key} was {before.get(key)} and is now {settings.get(key)}" for key in changed)
        raise InputError(f"{out} holds twins that were made another way: {changes}. Choose another --out.")
    # Otherwise a namesake's twin could pass for finished work.
    if stranger := next((image for image in images if root not in image.parents), None):
        raise InputError(
            f"{out} holds the twins of {root}, and {stranger} lies elsewhere. "
            "Name all sources in one command, or give each its own --out below one folder."
        )
    return root


def _shared_folder(images: Sequence[Path]) -> Path:
    """The deepest one. `FolderTwins` tells namesakes apart by their folders' names, so each must keep one."""
    root = Path(commonpath([image.parent for image in images]))
    on_top = {fold(image.stem) for image in images if image.parent == root}
    return root.parent if any(fold(image.stem) in on_top for image in images if image.parent != root) else root


def _twin_names(images: Sequence[Path], root: Path, problems: list[str]) -> dict[Path, Path]:
    """A JPEG's twin is a JPEG, and any other's a PNG."""
    namesakes = defaultdict(list)
    for image in images:
        namesakes[image.parent, fold(image.stem)].append(image)
    twins = {}
    for image, *others in namesakes.values():
        if others:
            problems.append(f"{image} and {others[0]} would share one twin. Rename one of them.")
        else:
            suffix = ".jpg" if image.suffix.lower() in (".jpg", ".jpeg", ".jfif") else ".png"
            # A video's frames lie in `.cache`, and a hidden folder would never be searched for twins.
            visible = (part.lstrip(".") for part in image.relative_to(root).parts)
            twins[image] = Path(*visible).with_suffix(suffix)
    return twins
