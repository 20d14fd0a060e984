"""Captions for the mapper: COCO's, Karpathy's and Flickr8k's files, or sentences made of detection labels."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.common.names import readable
from cddmsl.common.tensors import listed
from cddmsl.datasets.images import list_images
from cddmsl.datasets.sets import ImageSet

LABELS = "labels"  # In place of a path.
_MOST_HELD_OUT = 200
_NUMBERS = {2: "two", 3: "three"}
_FLICKR_LINE = re.compile(r"(.+?)#\d+\s+(.*)")

Captioned = dict[Path, list[str]]


class Captions(NamedTuple):
    """Sentences by image. No image is in both parts."""

    train: Captioned
    held_out: Captioned
    absent: int = 0  # Captioned images that are not on the disk.


def read_captions(path: Path, images: Path | None = None) -> Captions:
    """Read a caption file, or the folder that holds Flickr8k's.

    Args:
        images: The folder of the pictures, at any depth. By default, the one that holds the caption file, or for
            COCO's `annotations/captions_train2017.json` the one above.
    """
    if path.is_dir():
        path = path / "Flickr8k.token.txt"
    try:
        sentences, splits = _read_json(path) if path.suffix.lower() == ".json" else _read_flickr(path)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a COCO, Karpathy or Flickr8k caption file in UTF-8: {error!r}") from error
    folder = images or (path.parents[1] if path.parent.name == "annotations" else path.parent)
    files = defaultdict(list)
    for file in list_images(folder):
        files[file.name.casefold()].append(file)
    parts: dict[str, Captioned] = defaultdict(dict)
    absent = []
    for name, texts in sentences.items():
        namesakes = files[Path(name).name.casefold()]
        found = [file for file in namesakes if file.as_posix().casefold().endswith(f"/{name.casefold()}")] or namesakes
        if len(found) > 1:
            raise InputError(f"{path}: {name} fits {listed(map(str, found))}. Name one folder with --images.")
        if not found:
            absent.append(name)
        elif cleaned := [_as_sentence(text) for text in texts if text.strip(" .\t")]:
            parts[splits.get(name.casefold(), "train")][found[0]] = cleaned
    # Flickr8k's own file has a line for a picture that does not exist.
    if len(absent) > max(1, len(sentences) // 100):
        raise InputError(
            f"{folder} lacks {len(absent)} of the {len(sentences)} images of {path}: {listed(absent, 3)}. "
            "Give their folder with --images."
        )
    return _split(path, parts["train"], parts["val"] or parts["test"], len(absent))


def _read_json(path: Path) -> tuple[Mapping[str, list[str]], Mapping[str, str]]:
    content = json.loads(path.read_bytes())
    if "annotations" in content:
        names = {image["id"]: image["file_name"] for image in content["images"]}
        sentences = defaultdict(list)
        for annotation in content["annotations"]:
            sentences[names[annotation["image_id"]]].append(annotation["caption"])
        return sentences, {}
    named = {Path(image.get("filepath", ""), image["filename"]).as_posix(): image for image in content["images"]}
    splits = {name.casefold(): image["split"].replace("restval", "train") for name, image in named.items()}
    return {name: [sentence["raw"] for sentence in image["sentences"]] for name, image in named.items()}, splits


def _read_flickr(path: Path) -> tuple[Mapping[str, list[str]], Mapping[str, str]]:
    sentences = defaultdict(list)
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if match := _FLICKR_LINE.fullmatch(line.strip() + " "):
            sentences[match[1]].append(match[2])
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected `IMAGE#N caption`, found {line[:60]!r}.")
    splits: dict[str, str] = {}
    for split, word in (("val", "dev"), ("test", "test")):
        if (file := path.with_name(f"Flickr_8k.{word}Images.txt")).exists():
            splits |= {name.strip().casefold(): split for name in file.read_text("utf-8-sig").splitlines()}
    return sentences, splits


def _as_sentence(text: str) -> str:
    """One full stop ends each caption, so that decoding knows where to stop."""
    return re.sub(r" (?=[,;:])", "", " ".join(text.split())).rstrip(" .") + "."


def from_labels(sets: Iterable[ImageSet]) -> Captions:
    """Two sentences for each labelled image: one on all its objects, largest first, and one on the largest."""
    captioned = {}
    for image_set in sets:
        for record in image_set.records:
            areas = (record.boxes[:, 2:] - record.boxes[:, :2]).prod(1)
            counts = Counter(readable(image_set.classes[label]) for label in record.labels[np.argsort(-areas)])
            if phrases := [_counted(name, count) for name, count in counts.items()]:
                everything = " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
                captioned[record.image] = [f"A picture of {everything}.", f"A picture of {phrases[0]}."]
    return _split("The labelled sets", captioned, {})


def _counted(name: str, count: int) -> str:
    if count == 1:
        return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
    plural = "people" if name == "person" else name + ("es" if name.endswith(("s", "x", "ch", "sh")) else "s")
    return f"{_NUMBERS.get(count, 'many')} {plural}"


def _split(origin: object, train: Captioned, held_out: Captioned, absent: int = 0) -> Captions:
    """Hold out a tenth of the images where the data names none, and never more than is quick to score."""
    if len(held_out) < 2:
        chosen = sorted(train)[:: 10 if len(train) > 10 else max(len(train) - 1, 1)][:_MOST_HELD_OUT]
        held_out = {image: train.pop(image) for image in chosen}
    if not train:
        raise InputError(f"{origin}: too few captioned images. The mapper needs at least three.")
    return Captions(train, dict(sorted(held_out.items())[:_MOST_HELD_OUT]), absent)
