"""Several labelled test domains as one MMDetection data set."""

import colorsys
import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import Compose
from mmengine.logging import print_log
from torch.utils.data import Dataset

from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList
from cddmsl.datasets.loading import load_record
from cddmsl.datasets.protocols import COCO_MAX_DETECTIONS, PROTOCOLS
from cddmsl.datasets.records import Kind, Record, Truth
from cddmsl.datasets.sets import ImageSet, load_set


def split_domain(spec: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a domain's dict into the readers' spec and the scoring options, `protocol` and `classes`."""
    if not isinstance(spec, Mapping):
        raise InputError(f"A test domain is dict(path=...), or None to switch it off, not {spec!r}.")
    reader = dict(spec)
    protocol, classes = reader.pop("protocol", None), reader.pop("classes", None)
    if protocol not in (None, *PROTOCOLS):
        raise InputError(f"`protocol` is {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    if classes is not None and not (
        isinstance(classes, list | tuple) and classes and all(isinstance(name, str) for name in classes)
    ):
        raise InputError(f"`classes` is {classes!r}. Give a list of names, or leave it out to score all.")
    return reader, {"protocol": protocol, "classes": classes}


@DATASETS.register_module()
class DomainDataset(Dataset):
    """Each sample carries its domain and ground truth as `truth`, which no transform sees, for `DomainMetric`.

    Args:
        domains: by name, a reader's spec plus `protocol` and `classes` (see `split_domain`), or None for off.
        pipeline: starts with `LoadImageFromFile`, as `DetInferencer` demands; `load_record` takes that step's place.
        classes: the experiment's classes, in the order of the model's labels.
        aliases: further names for those classes, as for `ClassList`.
        limit: keep only this many images of each domain, preferring those with an object.
        originals: give each sample its decoded picture as `original`, for tiled prediction.
        lazy_init: read nothing until `full_init` or the first use. `metainfo` lacks `domains` until then.
    """

    def __init__(
        self,
        domains: Mapping[str, Mapping[str, Any] | None],
        pipeline: Sequence[Any],
        classes: Sequence[str] | None = None,
        aliases: Mapping | None = None,
        limit: int | None = None,
        originals: bool = False,
        lazy_init: bool = False,
    ) -> None:
        first = pipeline[0] if pipeline else None
        if not isinstance(first, Mapping) or str(first.get("type")).split(".")[-1] != "LoadImageFromFile":
            raise InputError(f'The test pipeline starts with {first!r}. Start it with dict(type="LoadImageFromFile").')
        if unused := [key for key, value in first.items() if key != "type" and value]:
            raise InputError(f"The test pipeline's LoadImageFromFile takes no options here. Remove {unused}.")
        if not isinstance(domains, Mapping):
            raise InputError("The test set's `domains` is a dict by name, such as dict(foggy=dict(path=...)).")
        if limit is not None and (not isinstance(limit, int) or limit < 1):
            raise InputError(f"The test set's `limit` is {limit!r}. Give a number of images, or None for all.")
        self.pipeline = Compose(list(pipeline[1:]))
        self.sets: dict[str, ImageSet] = {}
        self._specs = {name: spec for name, spec in domains.items() if spec is not None}
        self._classes = ClassList(classes, aliases) if classes else None
        self._limit, self._originals = limit, originals
        self._descriptions: dict[str, dict[str, Any]] = {}
        self._samples: list[tuple[Record, Truth]] = []
        if not lazy_init:
            self.full_init()

    @property
    def metainfo(self) -> dict[str, Any]:
        names = self._classes.names if self._classes else ()
        # The visualiser wants a colour for each label, and without classes only its own "random" has enough.
        palette = [colour(label) for label in range(len(names))] or "random"
        described = {"domains": copy.deepcopy(self._descriptions)} if self._descriptions else {}
        return {"classes": names, "palette": palette, **described}

    def full_init(self) -> None:
        if self._samples:
            return
        if not self._specs:
            raise InputError("There is no test domain. Add one to the data set's `domains`: name=dict(path=...).")
        if not self._classes:
            raise InputError("The test set has no `classes`. Give it the experiment's class names.")
        read, problems = {}, []
        for name, spec in self._specs.items():
            try:
                read[name] = _read_domain(name, spec, self._classes, self._limit)
            except InputError as error:
                problems += [f"test domain {name!r}: {problem}" for problem in error.args]
        if problems:
            raise InputError(*problems)
        for name, (images, samples, description) in read.items():
            self.sets[name], self._descriptions[name] = images, description
            self._samples += samples
            print_log(f"Test domain {name}: {images.summary()}", logger="current")

    def __len__(self) -> int:
        self.full_init()
        return len(self._samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        self.full_init()
        record, truth = self._samples[index]
        loaded = load_record(record, self.sets[truth.domain].exif)
        packed = self.pipeline(loaded | {"img_id": index})
        if packed is None or "data_samples" not in packed:
            raise InputError(f"The test pipeline gave no sample for {record.image}. End it with PackDetInputs.")
        views = packed["data_samples"]  # Test-time augmentation gives a list.
        for view in views if isinstance(views, list) else [views]:
            view.set_metainfo({"truth": truth})
        if self._originals and not isinstance(views, list):
            views.set_metainfo({"original": loaded["img"]})
        return packed


def _read_domain(
    name: str, spec: Mapping[str, Any], classes: ClassList, limit: int | None
) -> tuple[ImageSet, list[tuple[Record, Truth]], dict[str, Any]]:
    """The set, its samples, and a description in plain values for `metainfo`."""
    reader, scoring = split_domain(spec)
    images = load_set(reader, role="test", classes=classes)
    labels = _scored_labels(images, classes, scoring["classes"])
    rows = np.full(len(classes.names), -1)  # From the experiment's labels to the rows of this domain's table.
    rows[labels] = range(len(labels))

    records, split = list(images.records), images.split
    if limit is not None and limit < len(records):
        # Images with an object come first, so that even a few have a score.
        records.sort(key=lambda record: not np.any(rows[record.labels[record.kinds == Kind.OBJECT]] >= 0))
        records, split = records[:limit], f"{split}, limited to {limit} of {len(records)} images"
    samples = []
    for position, record in enumerate(records):
        kept = rows[record.labels] >= 0
        truth = Truth(name, position, record.boxes[kept], rows[record.labels[kept]], record.kinds[kept])
        samples.append((record, truth))

    names = [classes.names[label] for label in labels]
    description = dict(path=str(images.path), format=images.format, split=split, images=len(samples))
    description |= dict(protocol=scoring["protocol"] or _default_protocol(samples), classes=names, labels=labels)
    return images, samples, description | dict(fingerprint=_fingerprint(samples, names))


def _default_protocol(samples: Sequence[tuple[Record, Truth]]) -> str:
    """COCO's limit would count a crowded picture's further objects as missed, whatever the detector found."""
    most = max(np.bincount(truth.labels, minlength=1).max() for _, truth in samples)
    return "coco" if most <= COCO_MAX_DETECTIONS else "coco_unlimited"


def _scored_labels(images: ImageSet, classes: ClassList, wanted: Sequence[str] | None) -> list[int]:
    """The experiment's labels that a domain is scored on, ascending."""
    if unknown := [name for name in wanted or () if classes.index(name) is None]:
        raise InputError(f"its `classes` {unknown} are not the experiment's. Choose from {list(classes.names)}.")
    found = [name for name, count in images.box_counts(Kind.OBJECT).items() if count]
    chosen = {classes.index(name) for name in wanted or found}
    if not chosen.intersection(map(classes.index, found)):
        raise InputError(
            f"{images.path} has no object to score, difficult and crowd boxes aside. Classes found: {found}. "
            f"Classes expected: {list(wanted or classes.names)}. Correct the domain's `classes` or its `path`."
        )
    return [label for label in range(len(classes.names)) if label in chosen]


def _fingerprint(samples: Sequence[tuple[Record, Truth]], names: Sequence[str]) -> str:
    """Survives moving the data and reordering the classes. File sizes tell apart two renderings of the same scenes."""
    digest = hashlib.sha256()
    for record, truth in samples:
        labels = [names[label] for label in truth.labels.tolist()]
        digest.update(json.dumps([record.image.name, record.image.stat().st_size, labels]).encode())
        digest.update(truth.boxes.tobytes() + truth.kinds.tobytes())
    return digest.hexdigest()


def colour(label: int) -> tuple[int, ...]:
    """RGB. Steps of the golden ratio keep any number of hues apart."""
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.8, 0.95))
