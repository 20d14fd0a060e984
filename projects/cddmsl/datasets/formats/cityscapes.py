"""Cityscapes and Foggy Cityscapes: an image split folder, with boxes derived from gtFine's instance maps."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from cddmsl.common.errors import InputError
from cddmsl.common.names import PRESETS
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files, child
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.images import decode_with, list_images
from cddmsl.datasets.records import Kind

NAME = "Cityscapes"
OPTIONS = ("split", "beta", "images")
_CLASSES = dict(zip((24, 25, 26, 27, 28, 31, 32, 33), PRESETS["cityscapes"], strict=True))
_FIRST_OBJECT_ID, _LAST_INSTANCE_ID = 24, 33999
_FRAME = re.compile(r"(?P<frame>.+)_leftImg8bit(_foggy_beta_(?P<beta>\d+\.\d+))?", re.IGNORECASE)


def _image_root(path: Path) -> Path | None:
    """The `leftImg8bit*` folder, from itself, a split, a city or the data set's root."""
    for folder in (path, *list(path.parents)[:2]):
        if folder.name.lower().startswith("leftimg8bit") and not child(folder, "leftImg8bit").is_dir():
            return folder
    return child(path, "leftImg8bit") if child(path, "leftImg8bit", "gtFine").is_dir() else None


def recognises(path: Path) -> bool:
    return not path.is_file() and _image_root(path) is not None


def splits(path: Path, role: Role) -> list[str]:
    if _image_root(path) in path.parents:
        return []
    return ["train", "val"] if role == "train" else ["val", "train"]


def pieces(source: Source) -> dict[str, Path]:
    root = _image_root(source.path)
    assert root is not None
    folder = source.path if root in source.path.parents else root / str(source.split)
    inner, images = folder.relative_to(root), source.images or folder
    if source.images and (images / inner).is_dir():
        images /= inner
    return {"image folder": images, "label folder": child(root.parent, "gtFine") / inner}


def _at_beta(frames: list[Path], source: Source) -> tuple[list[Path], list[float]]:
    """The frames of the chosen fog density, and the densities among them."""
    betas = [float(m["beta"]) if (m := _FRAME.fullmatch(frame.stem)) and m["beta"] else None for frame in frames]
    present = sorted({beta for beta in betas if beta is not None})
    if source.beta is None or source.beta == "all":
        return frames, present
    if source.beta not in present:
        offer = f"Choose from {present}, or 'all'." if present else "It holds no foggy images."
        raise InputError(f"{source.path}: no image has beta={source.beta}. {offer}")
    return [frame for frame, beta in zip(frames, betas, strict=True) if beta == source.beta], [source.beta]


def images(source: Source) -> list[Path]:
    return _at_beta(list_images(pieces(source)["image folder"]), source)[0]


def _instances(path: Path) -> tuple[tuple[int, int], dict[int, tuple[int, int, int, int]]]:
    """The map's size, and the box of each id that stands for an object or a group."""
    from scipy.ndimage import find_objects

    ids = decode_with(path, cv2.IMREAD_UNCHANGED)
    if ids.ndim != 2 or ids.dtype != np.uint16:
        raise InputError(f"{path}: is not a 16-bit instance map. Use the file as it is published.")
    spans = enumerate(find_objects(ids, _LAST_INSTANCE_ID), 1)
    # As in the paper's code, a box ends at the last pixel's index, not one past it.
    boxes = {
        instance: (span[1].start, span[0].start, span[1].stop - 1, span[0].stop - 1)
        for instance, span in spans
        if span and instance >= _FIRST_OBJECT_ID
    }
    return (ids.shape[1], ids.shape[0]), boxes


def read(source: Source, files: Files, found: Annotations) -> None:
    folder, labels = pieces(source).values()
    present = files.images(folder)
    frames, betas = _at_beta(present, source)
    found.split = f"{folder.name}, beta {' + '.join(map(str, betas))}" if betas else folder.name
    if len(frames) < len(present):
        found.leave_out("images at another beta", len(present) - len(frames))
    for name in _CLASSES.values():
        found.declare(name)

    maps: dict[Path, Path] = {}
    for frame in frames:
        with found.noting(frame):
            match = _FRAME.fullmatch(frame.stem)
            if not match:
                raise ValueError("is not named like a Cityscapes frame, <city>_<sequence>_<frame>_leftImg8bit")
            expected = labels / frame.parent.relative_to(folder) / f"{match['frame']}_gtFine_instanceIds.png"
            if not (file := files.find(expected.parent, expected.name, (".png",))):
                raise InputError(f"{expected}: is missing, but {frame.name} needs it. Unpack gtFine again.")
            maps[frame] = files.watch(file)

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        # The fog densities of a frame share one map.
        decoded = {file: pool.submit(_instances, file) for file in dict.fromkeys(maps.values())}
        for frame, file in maps.items():
            with found.noting(file):
                size, boxes = decoded[file].result()
                _add_boxes(found.add_image(frame, files.header(frame), size), boxes, found)
    finally:
        pool.shutdown(cancel_futures=True)


def _add_boxes(image: int | None, boxes: dict[int, tuple[int, int, int, int]], found: Annotations) -> None:
    for instance, box in boxes.items():
        label, kind = (instance, Kind.CROWD) if instance < 1000 else (instance // 1000, Kind.OBJECT)
        if label in _CLASSES:
            found.add_box(image, _CLASSES[label], box, kind)
        else:
            found.leave_out("caravans and trailers, which Cityscapes does not score")
