"""The training set: labelled images, each with a twin once the joint stage begins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from mmcv.transforms import Compose
from mmdet.registry import DATASETS
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.logging import print_log
from torch.utils.data import Dataset

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.names import ClassList
from cddmsl.datasets.images import decode
from cddmsl.datasets.loading import as_loaded
from cddmsl.datasets.mosaic import Mosaic
from cddmsl.datasets.records import Kind, Record
from cddmsl.datasets.sampler import Draw
from cddmsl.datasets.sets import ImageSet, load_training_sets
from cddmsl.datasets.taught import TAUGHT_SHARE, TaughtImages
from cddmsl.datasets.twins import Picture, Twins
from cddmsl.datasets.unlabelled import UnlabelledPairs

Choice = TypeVar("Choice")
Entries = Mapping[str, Mapping | None] | None
DOMAIN_KEYS = ("twins", "unlabelled", "taught")  # The settings that name unlabelled domains.
_MOST_TAUGHT_DRAWS = 2  # Of one taught image, in an epoch.


class _Scene(NamedTuple):
    record: Record
    views: list[np.ndarray]  # (H, W, 3) uint8 BGR: the image, and perhaps its twin.


def switched_on(entries: Entries) -> dict[str, Mapping]:
    """In a config's dict of named entries, None switches an inherited one off."""
    return {name: entry for name, entry in (entries or {}).items() if entry}


def build_domains(
    twins: Entries, unlabelled: Entries, taught: Entries
) -> tuple[dict[str, Twins], dict[str, UnlabelledPairs], dict[str, TaughtImages]]:
    return (
        {name: DATASETS.build(dict(spec)) for name, spec in switched_on(twins).items()},
        {name: UnlabelledPairs(**spec) for name, spec in switched_on(unlabelled).items()},
        {name: TaughtImages(spec) for name, spec in switched_on(taught).items()},
    )


@DATASETS.register_module()
class PairDataset(Dataset):
    """Items are MMDetection's `inputs` and `data_samples`. From step `joint_from` they gain `twins` and `unlabelled`.

    A twin goes through the same pipeline with the same random draws, so both views share their geometry.

    Args:
        labelled: Sets by name, in any formats.
        twins: Unlabelled domains by name. Each step draws one of them for each image.
        unlabelled: `UnlabelledPairs` by name. Each labelled image then comes with one such pair.
        taught: Sets by name, whose images the config's `teacher` labels.
        taught_share: The chance that one of them takes a labelled image's place in the joint stage, at most.
        mosaic: The settings of `Mosaic`.
        pipeline: The transforms after loading, up to `PackDetInputs`.
        classes: From the model, as are `aliases`. The runner fills in both, and `joint_from`.
        sets: The labelled sets, if another job has read them already.
    """

    def __init__(
        self,
        labelled: Mapping[str, Mapping | None],
        pipeline: Sequence[Mapping],
        classes: Sequence[str],
        aliases: Mapping[str, str] | None = None,
        twins: Entries = None,
        unlabelled: Entries = None,
        taught: Entries = None,
        taught_share: float = TAUGHT_SHARE,
        mosaic: Mapping | None = None,
        joint_from: int = 0,
        sets: Mapping[str, ImageSet] | None = None,
    ) -> None:
        if not switched_on(labelled):
            raise InputError("train_dataloader.dataset.labelled names no set. Add one, as `name=dict(path=...)`.")
        self.metainfo = {"classes": tuple(classes)}
        self.pipeline, self.joint_from, self.taught_share = Compose(pipeline), joint_from, taught_share
        self.mosaic = Mosaic(**mosaic) if mosaic else None
        self.sets = sets or load_training_sets(switched_on(labelled), ClassList(classes, aliases))
        self._items: list[Picture] = []
        for image_set in self.sets.values():
            print_log(image_set.summary(), "current")
            unannotated = tuple(sorted(set(range(len(classes))) - image_set.annotated))
            self._items += [(replace(record, unannotated=unannotated), image_set.exif) for record in image_set.records]
        records = [record for record, _ in self._items]
        self.groups = np.array([record.size[0] > record.size[1] for record in records])
        self.images = [record.image for record in records]  # Every picture that training reads, labelled or not.
        self.twins, self.unlabelled, self.taught = build_domains(twins, unlabelled, taught)
        roles: dict[str, Mapping[str, Twins | UnlabelledPairs | TaughtImages]] = {
            "Twins in the look of": self.twins,
            "Unlabelled pairs of": self.unlabelled,
            "For the teacher,": self.taught,
        }
        problems: list[str] = []
        for role, domains in roles.items():
            for name, domain in domains.items():
                with collect_problems(problems):
                    domain.prepare(self._items)
                    self.images += domain.images
                    print_log(f"{role} {name}: {len(domain.images):,} image files.", "current")
        if problems:
            raise InputError(*problems)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, draw: Draw) -> dict:
        rng = np.random.default_rng([draw.seed, draw.step, draw.item])
        joint = draw.step >= self.joint_from
        seed = int(rng.integers(2**32))
        packed = self._packed(self._scene(draw.item, joint, seed, rng), seed)
        if joint and self.unlabelled:
            domain = _one_of(list(self.unlabelled.values()), rng)
            record, seed = _one_of(domain.records, rng), int(rng.integers(2**32))
            image = decode(record.image, domain.exif)
            views = [image, domain.twins.twin(record, image, rng)]
            packed["unlabelled"] = self._packed(_Scene(record, views), seed)
        return packed

    def _scene(self, item: int, joint: bool, seed: int, rng: np.random.Generator) -> _Scene:
        layout = np.random.default_rng(seed)  # Apart from the twins' draws, so that every method sees the same scenes.
        cells = self.mosaic.cells(layout) if self.mosaic else np.zeros((1, 4))
        pictures = [self._items[index] for index in (item, *layout.integers(len(self), size=len(cells) - 1))]
        if joint and (taught := self._taught_picture(rng)):
            pictures = [taught]
        scenes = []
        for record, exif in pictures:
            views = [decode(record.image, exif)]
            if joint and self.twins:
                views.append(_one_of(list(self.twins.values()), rng).twin(record, views[0], rng))
            scenes.append(_Scene(record, views))
        if not self.mosaic or len(scenes) == 1:
            return scenes[0]
        pasted = [self.mosaic.paste(images, cells) for images in zip(*(s.views for s in scenes), strict=True)]
        return _Scene(self.mosaic.record([scene.record for scene in scenes], cells), pasted)

    def _taught_picture(self, rng: np.random.Generator) -> Picture | None:
        domains = [domain for domain in self.taught.values() if domain.records]
        if not domains or rng.random() >= self.taught_share:
            return None
        domain = _one_of(domains, rng)
        record = _one_of(domain.records, rng)
        # A handful of images must not take the place of half of the labelled ones.
        allowed = _MOST_TAUGHT_DRAWS * domain.size / len(self)
        return (record, domain.exif) if rng.random() * self.taught_share / len(domains) < allowed else None

    def _packed(self, scene: _Scene, seed: int) -> dict:
        packed, *twins = (self._transform(as_loaded(view, scene.record), scene.record, seed) for view in scene.views)
        packed["data_samples"].set_metainfo({"seed": seed, "unannotated": scene.record.unannotated})
        return packed | ({"twins": twins[0]["inputs"]} if twins else {})

    def _transform(self, loaded: Mapping, record: Record, seed: int) -> dict:
        np.random.seed(seed)  # MMDetection's transforms draw from NumPy's global generator.
        boxes = HorizontalBoxes(record.boxes.astype(np.float32))
        boxes.clip_(loaded["img_shape"])
        packed = self.pipeline(
            {
                **loaded,
                "img": loaded["img"].copy(),
                "gt_bboxes": boxes,
                "gt_bboxes_labels": record.labels,
                "gt_ignore_flags": record.kinds == Kind.CROWD,
            }
        )
        if packed is None:
            raise InputError(f"The training pipeline dropped {record.image}. Use transforms that keep every image.")
        return packed


def _one_of(choices: Sequence[Choice], rng: np.random.Generator) -> Choice:
    return choices[int(rng.integers(len(choices)))]
