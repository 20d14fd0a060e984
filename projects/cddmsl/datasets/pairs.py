"""The training set: labelled images, each with a twin once the joint stage begins."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from mmcv.transforms import Compose
from mmdet.registry import DATASETS
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.logging import print_log
from torch.utils.data import Dataset

from cddmsl.datasets.loading import load_record
from cddmsl.datasets.names import ClassList
from cddmsl.datasets.records import Kind, Record
from cddmsl.datasets.sampler import Draw
from cddmsl.datasets.sets import load_training_sets
from cddmsl.datasets.twins import Twins
from cddmsl.datasets.unlabelled import UnlabelledPairs
from cddmsl.errors import InputError, collect_problems

Choice = TypeVar("Choice")


def switched_on(entries: Mapping[str, Mapping | None] | None) -> dict[str, Mapping]:
    """In a config's dict of named entries, None switches an inherited one off."""
    return {name: entry for name, entry in (entries or {}).items() if entry}


def build_domains(
    twins: Mapping[str, Mapping | None] | None, unlabelled: Mapping[str, Mapping | None] | None
) -> tuple[dict[str, Twins], dict[str, UnlabelledPairs]]:
    return (
        {name: DATASETS.build(dict(spec)) for name, spec in switched_on(twins).items()},
        {name: UnlabelledPairs(**spec) for name, spec in switched_on(unlabelled).items()},
    )


@DATASETS.register_module()
class PairDataset(Dataset):
    """Items are MMDetection's `inputs` and `data_samples`. From step `joint_from` they gain `twins` and `unlabelled`.

    A twin goes through the same pipeline with the same random draws, so both views share their geometry.

    Args:
        labelled: Sets by name, in any formats.
        twins: Unlabelled domains by name. Each step draws one of them for each image.
        unlabelled: `UnlabelledPairs` by name. Each labelled image then comes with one such pair.
        pipeline: The transforms after loading, up to `PackDetInputs`.
        classes: From the model, as are `aliases`. The runner fills in both, and `joint_from`.
    """

    def __init__(
        self,
        labelled: Mapping[str, Mapping | None],
        pipeline: Sequence[Mapping],
        classes: Sequence[str],
        aliases: Mapping[str, str] | None = None,
        twins: Mapping[str, Mapping | None] | None = None,
        unlabelled: Mapping[str, Mapping | None] | None = None,
        joint_from: int = 0,
    ) -> None:
        if not switched_on(labelled):
            raise InputError("train_dataloader.dataset.labelled names no set. Add one, as `name=dict(path=...)`.")
        self.metainfo = {"classes": tuple(classes)}
        self.pipeline, self.joint_from = Compose(pipeline), joint_from
        self.sets = load_training_sets(switched_on(labelled), ClassList(classes, aliases))
        for image_set in self.sets.values():
            print_log(image_set.summary(), "current")
        self._items = [(record, image_set.exif) for image_set in self.sets.values() for record in image_set.records]
        records = [record for record, _ in self._items]
        self.groups = np.array([record.size[0] > record.size[1] for record in records])
        self.images = [record.image for record in records]  # Every picture that training reads, labelled or not.
        self.twins, self.unlabelled = build_domains(twins, unlabelled)
        problems: list[str] = []
        for role, domains in (("Twins in the look of", self.twins), ("Unlabelled pairs of", self.unlabelled)):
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
        packed = self._pair(*self._items[draw.item], list(self.twins.values()) if joint else [], rng)
        if joint and self.unlabelled:
            domain = _one_of(list(self.unlabelled.values()), rng)
            packed["unlabelled"] = self._pair(_one_of(domain.records, rng), domain.exif, [domain.twins], rng)
        return packed

    def _pair(self, record: Record, exif: bool, twins: Sequence[Twins], rng: np.random.Generator) -> dict:
        loaded, seed = load_record(record, exif), int(rng.integers(2**32))
        packed = self._transform(loaded, record, seed)
        packed["data_samples"].set_metainfo({"seed": seed})
        if twins:
            twin = _one_of(twins, rng).twin(record, loaded["img"], rng)
            packed["twins"] = self._transform({**loaded, "img": twin}, record, seed)["inputs"]
        return packed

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
