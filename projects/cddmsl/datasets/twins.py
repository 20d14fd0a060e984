"""A twin is a copy of an image in another style. It comes from a folder, from a styliser, or from augmentation."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from os.path import commonprefix
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.registry import DATASETS, TRANSFORMS
from torchvision.transforms import v2

from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path, missing_file
from cddmsl.datasets import sets
from cddmsl.datasets.images import decode, image_size, list_images, read_header
from cddmsl.datasets.records import Record

_ROUNDING = 4  # CycleGAN rounds each side to a multiple of this.
_STYLISERS = ({"type": "ColourTransfer"}, {"type": "DetailTransfer"})

Picture = tuple[Record, bool]  # A record, and whether its EXIF orientation applies.


class Twins(ABC):
    """One unlabelled domain. The constructor opens no file.

    Attributes:
        images: The domain's files that training reads. Set by `prepare`.
    """

    images: Sequence[Path] = ()

    def missing(self) -> list[str]:
        """What is absent from the disk, and where to get it."""
        return []

    def prepare(self, pictures: Sequence[Picture]) -> None:  # noqa: B027
        """Raise an `InputError` unless every picture will get a twin."""

    @abstractmethod
    def twin(self, record: Record, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The twin of `image`, the record's decoded picture: (H, W, 3) uint8 BGR, of the same size."""


@DATASETS.register_module()
class FolderTwins(Twins):
    """Twins made beforehand, found by name in `path` or below it: the source's stem, then `suffix`.

    Args:
        resize: Stretch twins of any size. Right only if they show the whole source, since a crop cannot be undone.
        source: Who publishes the folder, for the message when it is absent.
    """

    def __init__(self, path: str, suffix: str = "", resize: bool = False, exif: bool = True, source: str = "") -> None:
        self.folder, self.suffix, self.resize, self.exif, self.source = data_path(path), suffix, resize, exif, source

    def missing(self) -> list[str]:
        return missing_file(self.folder, "twins", self.source)

    def prepare(self, pictures: Sequence[Picture]) -> None:
        by_stem = defaultdict(list)
        for file in list_images(self.folder):
            by_stem[file.stem.casefold()].append(file)
        self._files: dict[Path, Path] = {}
        owners: dict[Path, Path] = {}
        problems, unpaired = [], []
        for source in dict.fromkeys(record.image for record, _ in pictures):
            files = _nearest(source, by_stem[(source.stem + self.suffix).casefold()])
            if not files:
                unpaired.append(source)
            elif len(files) > 1:
                problems.append(f"{source} has several twins: {', '.join(map(str, files))}. Keep one.")
            elif (owner := owners.setdefault(files[0], source)) != source:
                problems.append(f"{files[0]} fits both {owner} and {source}. Mirror their folders, or rename one.")
            else:
                self._files[source] = files[0]
        if unpaired:
            problems.append(
                f"{self.folder} has no twin for {len(unpaired)} of {len(pictures)} images. For example, "
                f"{unpaired[0]} needs {unpaired[0].stem}{self.suffix}.*. Add the twins, or correct `suffix`."
            )
        paired = [(record.image, exif) for record, exif in pictures if record.image in self._files]
        with ThreadPoolExecutor() as threads:
            problems += filter(None, threads.map(lambda picture: self._problem(*picture), paired))
        self.images = list(owners)
        if problems:
            raise InputError(*problems)

    def twin(self, record: Record, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        twin = decode(self._files[record.image], self.exif)
        return cv2.resize(twin, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)  # At its own size, only a copy.

    def _problem(self, source: Path, exif: bool) -> str | None:
        file = self._files[source]
        if file.samefile(source):
            return f"{file} would be its own twin. Correct the twins' `path` or `suffix`."
        try:
            header, size = read_header(source), image_size(file, self.exif)
            if header.orientation != 1 and _turned(source, exif, decode(file, self.exif)):
                return (
                    f"{file} is mirrored or rotated against {source}, which has an EXIF flag. Make it again with "
                    f"`cddmsl stylize{'' if exif else ' --no-exif'}`."
                )
        except InputError as error:
            return str(error)
        wanted = header.size(exif)
        if self.resize or np.allclose(size, wanted, rtol=0, atol=_ROUNDING - 1):
            return None
        return (
            f"{file} is {size[0]}x{size[1]}, but its source is {wanted[0]}x{wanted[1]}. Make twins at the source's "
            "size, or set resize=True if they are stretched and neither cropped nor rotated."
        )


def _turned(source: Path, exif: bool, twin: np.ndarray) -> bool:
    """Whether the twin's edges fit the source better under the other EXIF rule. A mirror flag changes no size."""

    def edges(image: np.ndarray) -> np.ndarray:
        small = cv2.resize(image, (48, 48), interpolation=cv2.INTER_AREA).mean(2)
        return np.hypot(*np.gradient(small)).astype(np.float32)

    ours, other = (
        cv2.matchTemplate(edges(decode(source, rule)), edges(twin), cv2.TM_CCOEFF_NORMED).item()
        for rule in (exif, not exif)
    )
    return other > ours + 0.1


def _nearest(source: Path, files: Sequence[Path]) -> list[Path]:
    """Of equally named files, those whose folders end most like the source's."""
    shared = [len(commonprefix([source.parent.parts[::-1], file.parent.parts[::-1]])) for file in files]  # noqa: RUF071
    return [file for file, length in zip(files, shared, strict=True) if length == max(shared)]


@DATASETS.register_module()
class StyledTwins(Twins):
    """Twins made while loading, each in the look of one random unlabelled image.

    Args:
        stylisers: Applied one after another.
        unlabelled: `path` and the other keys of a set. No label of it is opened.
    """

    def __init__(self, stylisers: Sequence[Mapping] = _STYLISERS, **unlabelled: Any) -> None:
        self.stylisers, self.unlabelled = [TRANSFORMS.build(dict(styliser)) for styliser in stylisers], unlabelled

    def missing(self) -> list[str]:
        return sets.missing(self.unlabelled, "train", labelled=False)

    def prepare(self, pictures: Sequence[Picture]) -> None:
        self.images = sets.unlabelled_images(self.unlabelled)

    def twin(self, record: Record, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        style = decode(self.images[int(rng.integers(len(self.images)))], self.unlabelled.get("exif", True))
        for styliser in self.stylisers:
            image = styliser(image, style)
        return image


@DATASETS.register_module()
class AugmentedTwins(Twins):
    """Adaptive Teacher's strong augmentation: colour jitter, grey, blur and erased patches. Nothing moves."""

    def __init__(self) -> None:
        patches = ((0.7, (0.05, 0.2), (0.3, 3.3)), (0.5, (0.02, 0.2), (0.1, 6.0)), (0.3, (0.02, 0.2), (0.05, 8.0)))
        self.augment = v2.Compose(
            [
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(9, (0.1, 2.0))], p=0.5),
                v2.ToDtype(torch.float32, scale=True),
                *(v2.RandomErasing(*patch, value="random") for patch in patches),
            ]
        )

    def twin(self, record: Record, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            rgb = self.augment(torch.from_numpy(image).permute(2, 0, 1).flip(0))
        return (rgb.clamp(0, 1) * 255).round().byte().flip(0).permute(1, 2, 0).contiguous().numpy()
