"""The training set: labelled images, each with a twin once the joint stage begins."""

from collections.abc import Mapping, Sequence
from pathlib import Path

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
from cddmsl.errors import InputError, collect_problems


def switched_on(entries: Mapping[str, Mapping | None] | None) -> dict[str, Mapping]:
    """In a config's dict of named entries, None switches an inherited one off."""
    return {name: entry for name, entry in (entries or {}).items() if entry}


def build_twins(twins: Mapping[str, Mapping | None] | None) -> dict[str, Twins]:
    return {name: DATASETS.build(dict(spec)) for name, spec in switched_on(twins).items()}


@DATASETS.register_module()
class PairDataset(Dataset):
    """Items are MMDetection's `inputs` and `data_samples`, and from step `twins_from` also `twins`.

    The twin goes through the same pipeline with the same random draws, so both views share their geometry.

    Args:
        labelled: Sets by name, in any formats.
        twins: Unlabelled domains by name. Each step draws one of them for each image.
        pipeline: The transforms after loading, up to `PackDetInputs`.
        classes: From the model, as are `aliases`. The runner fills in both, and `twins_from`.
    """

    def __init__(
        self,
        labelled: Mapping[str, Mapping | None],
        pipeline: Sequence[Mapping],
        classes: Sequence[str],
        aliases: Mapping[str, str] | None = None,
        twins: Mapping[str, Mapping | None] | None = None,
        twins_from: int = 0,
    ) -> None:
        if not switched_on(labelled):
            raise InputError("train_dataloader.dataset.labelled names no set. Add one, as `name=dict(path=...)`.")
        self.metainfo = {"classes": tuple(classes)}
        self.pipeline, self.twins_from = Compose(pipeline), twins_from
        self.sets = load_training_sets(switched_on(labelled), ClassList(classes, aliases))
        for image_set in self.sets.values():
            print_log(image_set.summary(), "current")
        self._items = [(record, image_set.exif) for image_set in self.sets.values() for record in image_set.records]
        records = [record for record, _ in self._items]
        self.groups = np.array([record.size[0] > record.size[1] for record in records])
        self.twins = build_twins(twins)
        problems: list[str] = []
        for name, domain in self.twins.items():
            with collect_problems(problems):
                domain.prepare(records)
                print_log(f"Twins in the look of {name}: {len(domain.images)} unlabelled images.", "current")
        if problems:
            raise InputError(*problems)

    @property
    def images(self) -> list[Path]:
        """Every picture that training reads, labelled or not."""
        return [record.image for record, _ in self._items] + [f for twins in self.twins.values() for f in twins.images]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, draw: Draw) -> dict:
        record, exif = self._items[draw.item]
        loaded = load_record(record, exif)
        rng = np.random.default_rng([draw.seed, draw.step, draw.item])
        pipeline_seed = int(rng.integers(2**32))
        packed = self._transform(loaded, record, pipeline_seed)
        if self.twins and draw.step >= self.twins_from:
            domain = list(self.twins.values())[rng.integers(len(self.twins))]
            twin = {**loaded, "img": domain.twin(record, loaded["img"], rng)}
            packed["twins"] = self._transform(twin, record, pipeline_seed)["inputs"]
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
