"""CycleGAN's training set: pictures of two domains, without labels and without pairs."""

from pathlib import Path

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine.logging import print_log
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.paths import data_root_advice
from cddmsl.datasets import sets
from cddmsl.datasets.formats import locate
from cddmsl.datasets.images import decode, read_header
from cddmsl.datasets.leaks import leak_problems
from cddmsl.datasets.pairs import Entries, switched_on
from cddmsl.datasets.sampler import Draw
from cddmsl.stylize.networks import to_tensor


@DATASETS.register_module()
class UnpairedDataset(Dataset):
    """Items are a crop of each domain, (3, crop_size, crop_size), and two uniform numbers for the history pools.

    An epoch shows each labelled picture once, beside a random unlabelled one. No label file is opened.

    Args:
        labelled: Sets by name, as are `unlabelled` and `test`.
        test: Their pictures are refused in training, whatever their names. An absent one is named and skipped.
        load_size: Each picture is stretched to a square of this side before it is cropped.
    """

    def __init__(
        self, labelled: Entries, unlabelled: Entries, test: Entries = None, load_size: int = 286, crop_size: int = 256
    ) -> None:
        if load_size < crop_size:
            raise InputError(f"train_dataloader.dataset.load_size ({load_size}) is below crop_size ({crop_size}).")
        self.load_size, self.crop_size = load_size, crop_size
        problems: list[str] = []
        self.domains = {
            "labelled": _pictures("labelled", labelled, problems),
            "unlabelled": _pictures("unlabelled", unlabelled, problems),
        }
        if problems:
            problems[-1] += data_root_advice()
            raise InputError(*problems)
        self.groups = np.zeros(len(self), int)
        images = [image for pictures in self.domains.values() for image, _ in pictures]
        if leaks := leak_problems(images, _test_images(test)):
            raise InputError(*leaks)
        print_log(f"CycleGAN: {len(self):,} labelled and {len(images) - len(self):,} unlabelled pictures.", "current")

    def __len__(self) -> int:
        return len(self.domains["labelled"])

    def __getitem__(self, draw: Draw) -> dict[str, Tensor]:
        rng = np.random.default_rng([draw.seed, draw.step, draw.item])
        others = self.domains["unlabelled"]
        return {
            "labelled": self._crop(*self.domains["labelled"][draw.item], rng),
            "unlabelled": self._crop(*others[rng.integers(len(others))], rng),
            "pool_draws": torch.from_numpy(rng.random(2, np.float32)),
        }

    def _crop(self, image: Path, exif: bool, rng: np.random.Generator) -> Tensor:
        square = Image.fromarray(decode(image, exif)).resize((self.load_size, self.load_size), Image.Resampling.BICUBIC)
        top, left = rng.integers(self.load_size - self.crop_size + 1, size=2)
        crop = np.asarray(square)[top : top + self.crop_size, left : left + self.crop_size]
        return to_tensor(crop[:, ::-1] if rng.random() < 0.5 else crop)


def _pictures(domain: str, specs: Entries, problems: list[str]) -> list[tuple[Path, bool]]:
    """A domain's files, each with whether its EXIF orientation applies."""
    if not switched_on(specs):
        problems.append(f"train_dataloader.dataset.{domain} names no set. Add one, as `name=dict(path=...)`.")
    pictures = []
    for spec in switched_on(specs).values():
        with collect_problems(problems):
            pictures += [(image, spec.get("exif", True)) for image in sets.unlabelled_images(spec)]
    for image, _ in pictures:
        with collect_problems(problems):
            read_header(image)
    return pictures


def _test_images(specs: Entries) -> list[Path]:
    images = []
    for name, spec in switched_on(specs).items():
        if absent := sets.missing(spec, "test", labelled=False):
            print_log(f"The test set {name} is not compared with the training pictures. {' '.join(absent)}", "current")
        else:
            images += locate(spec, "test", labelled=False).images()
    return images
