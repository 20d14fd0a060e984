"""The annotation formats, and recognising which of them a path holds."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.archives import unpacked
from cddmsl.datasets.formats.bdd import Bdd
from cddmsl.datasets.formats.cityscapes import Cityscapes
from cddmsl.datasets.formats.coco import Coco
from cddmsl.datasets.formats.cvat import Cvat, Datumaro
from cddmsl.datasets.formats.darknet import CLASS_LISTS, Darknet, Keras
from cddmsl.datasets.formats.files import Files, holds, subfolders
from cddmsl.datasets.formats.folders import ImageFolder, Nested
from cddmsl.datasets.formats.label_studio import LabelStudio
from cddmsl.datasets.formats.reader import Reader
from cddmsl.datasets.formats.simple import CreateML, Csv, FiftyOne, Labelme
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.formats.splits import own_spelling
from cddmsl.datasets.formats.voc import Voc
from cddmsl.datasets.formats.yolo import Ultralytics

# The first that recognises a path reads it.
FORMATS = (
    *(Ultralytics, Cvat, Keras, Voc, Cityscapes),
    *(LabelStudio, Labelme, CreateML, FiftyOne, Datumaro, Bdd, Coco, Darknet, Csv),
)
_DEPTH = 3  # As in export/labels/train.


def locate(spec: Mapping, role: Role, labelled: bool = True) -> Reader:
    """Recognise the format, and settle the split. For a zip file, the reader's path is its folder in the cache."""
    source = Source.from_spec(spec)
    path = source.path.parent if source.path.name.lower() in (*CLASS_LISTS, "obj.data") else source.path
    source = replace(source, path=unpacked(path), images=source.images and unpacked(source.images))
    folder = ImageFolder(source, Files(), Annotations(source.exif))
    sets = _labelled_sets(folder) if labelled else _unlabelled_sets(folder)
    if len(sets) > 1:
        names = ", ".join(f"{reader.path.relative_to(source.path)} ({reader.name})" for reader in sets)
        raise InputError(f"{path}: holds {len(sets)} separate sets: {names}. Name one of them.")
    if not sets and not folder.recognises():
        raise InputError(
            f"{path}: is not a set in a known format. Name the folder or zip file that your labelling tool "
            "exported, its label file, or a folder of images or videos. docs/data.md lists the formats."
        )
    reader = sets[0] if sets else folder
    for option in ("split", "beta", "timeofday", "images"):
        if getattr(source, option) is not None and option not in reader.options and source.path.exists():
            raise InputError(f"{path}: is read as {reader.name}, which has no option {option!r}. Remove it.")
    splits = reader.splits(role)
    reader.split = own_spelling(source.split, splits) if source.split else next(iter(splits), None)
    if labelled and role == "train" and not source.split and isinstance(reader, Nested):
        reader.require_training_labels()
    return reader


def _recognised(folder: Reader, formats: Iterable[type[Reader]]) -> Reader | None:
    readers = (kind(folder.source, folder.files, folder.found) for kind in formats)
    return next((reader for reader in readers if reader.recognises()), None)


def _labelled_sets(folder: Reader, depth: int = _DEPTH) -> list[Reader]:
    if reader := _recognised(folder, FORMATS):
        return reader.separate_sets()
    below = subfolders(folder.path) if depth else []
    inner = [reader for path in below for reader in _labelled_sets(folder.at(path), depth - 1)]
    # Subfolders with splits of their own are separate sets, and one of them may be meant for testing.
    mergeable = len(inner) == 1 or all(reader.path in below and not reader.splits("train") for reader in inner)
    return [Nested(folder.source, inner)] if mergeable and len({reader.name for reader in inner}) == 1 else inner


def _unlabelled_sets(folder: Reader) -> list[Reader]:
    """Most formats are told apart by looking into their label files. Their folders count as folders of images."""
    if folder.path.suffix.lower() == ".json":
        raise InputError(f"{folder.path}: labels of an unlabelled domain are never opened. Name its image folder.")
    if folder.source.split or folder.source.images:
        return _labelled_sets(folder)
    formats = [Ultralytics, Voc, Cityscapes, *([] if holds(folder.path, ".json") else [Bdd])]
    return [reader] if (reader := _recognised(folder, formats)) else []
