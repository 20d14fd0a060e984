"""Prediction on files and folders."""

import json
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

from rich.progress import track

from cddmsl.datasets.images import decode, is_image, list_images
from cddmsl.errors import InputError, collect_problems
from cddmsl.paths import written_whole
from cddmsl.prediction.drawing import draw
from cddmsl.prediction.predictor import Predictor


def predict_files(predictor: Predictor, inputs: Sequence[Path], out: Path, exif: bool = True) -> int:
    """Write a drawn copy of each image and `detections.json`. Bad files are reported after the rest is done."""
    if inside := [given for given in inputs if given.resolve().is_relative_to(out.resolve())]:
        raise InputError(f"{inside[0]} lies in the output folder, where it could be overwritten. Choose another --out.")
    problems: list[str] = []
    results = []
    images = [image for image in find_images(inputs, problems) if out.resolve() not in image.resolve().parents]
    drawn_names = _drawn_names(images, out)
    try:
        for image, drawn in track(drawn_names.items(), "Predicting", transient=True):
            with collect_problems(problems):
                pixels = decode(image, exif)
                found = predictor(pixels)
                results.append({"image": str(image), **found._asdict()})
                drawn.parent.mkdir(parents=True, exist_ok=True)
                draw(pixels, found, predictor.classes).save(drawn, quality=92)
    finally:
        if results:
            with written_whole(out / "detections.json") as partial:
                partial.write_text(json.dumps(results))
    if problems:
        raise InputError(*problems)
    return len(results)


def find_images(inputs: Sequence[Path], problems: list[str]) -> list[Path]:
    images = []
    for given in inputs:
        if not (found := list_images(given) if given.is_dir() else [given]):
            problems.append(f"{given} holds no image.")
        images += found
    return images


def _drawn_names(images: Sequence[Path], out: Path) -> dict[Path, Path]:
    """The images keep their folders below the deepest one that they share, so equal names stay apart."""
    places = {image: image.parent.resolve() / image.name for image in images}
    root = commonpath([place.parent for place in places.values()] or [out])
    named = {image: out / place.relative_to(root) for image, place in places.items()}
    return {image: file if is_image(file.name) else file.with_name(f"{file.name}.jpg") for image, file in named.items()}
