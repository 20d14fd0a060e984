"""What the objectives of one step share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import torch
from mmdet.structures import SampleList
from torch import Tensor
from torch.nn import functional as F

from cddmsl.models.detector import ImageEncoder, RegionEmbedder
from cddmsl.models.language.v2l import V2LNeck


class Part(Enum):
    """Something that has an embedding. Row i of a twin's part pairs with row i of the other view's."""

    IMAGE = auto()
    TWIN_IMAGE = auto()
    INITIAL_IMAGE = auto()  # A labelled image through B0, the encoder as it was before training.
    REGIONS = auto()
    TWIN_REGIONS = auto()


def centre_square(image: Tensor, size: int) -> Tensor:
    """(3, H, W) without padding -> (3, size, size): the view that CLIP was trained on."""
    height, width = image.shape[1:]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = image[None, :, top : top + side, left : left + side]
    return F.interpolate(square, size, mode="bicubic", antialias=True)[0]


@dataclass
class Pairs:
    """Images and their twins, both normalised and padded, (N, 3, H, W). Each result is computed at first use."""

    detector: RegionEmbedder
    images: Tensor
    twins: Tensor | None
    samples: SampleList
    regions_per_image: int

    @cached_property
    def features(self) -> Any:
        return self.detector.features(self.images)

    @cached_property
    def twin_features(self) -> Any:
        return self.detector.features(self._twins)

    @cached_property
    def proposals(self) -> list[Tensor]:
        """Each image's (P, 4) proposals, in the pixels of `images`."""
        return self.detector.propose(self.features, self.samples)

    @cached_property
    def regions(self) -> list[Tensor]:
        """Random proposals of each image, to be pooled from both views."""
        regions = []
        for boxes, sample in zip(self.proposals, self.samples, strict=True):
            order = torch.randperm(len(boxes), generator=torch.Generator().manual_seed(sample.seed))
            regions.append(boxes[order[: self.regions_per_image].to(boxes.device, non_blocking=True)])
        return regions

    @cached_property
    def squares(self) -> Tensor:
        """(2, N, 3, size, size): the central squares of the images, then of the twins."""
        squares = [
            centre_square(image[:, : sample.img_shape[0], : sample.img_shape[1]], self.detector.backbone.input_size)
            for view in (self.images, self._twins)
            for image, sample in zip(view, self.samples, strict=True)
        ]
        return torch.stack(squares).unflatten(0, (2, -1))

    def embed(self, part: Part) -> Tensor:
        if part in (Part.IMAGE, Part.TWIN_IMAGE):
            return self._image_embeddings[part is Part.TWIN_IMAGE]
        return self.detector.embed_regions(self.features if part is Part.REGIONS else self.twin_features, self.regions)

    @cached_property
    def _image_embeddings(self) -> tuple[Tensor, ...]:
        return self.detector.backbone.embed(self.squares.flatten(0, 1)).chunk(2)

    @property
    def _twins(self) -> Tensor:
        assert self.twins is not None, 'an objective that reads twins lists "twins" in its `needs`'
        return self.twins


@dataclass
class Views:
    """A step's images and the frozen networks. A part's rows are the labelled pairs', then the unlabelled ones'."""

    labelled: Pairs
    unlabelled: Pairs | None = None
    v2l: V2LNeck | None = None
    initial_encoder: ImageEncoder | None = None
    teacher: RegionEmbedder | None = None
    descriptions: dict[Part, Tensor] = field(default_factory=dict)
    _embeddings: dict[Part, Tensor] = field(default_factory=dict)

    @property
    def pairs(self) -> Sequence[Pairs]:
        return [self.labelled, self.unlabelled] if self.unlabelled else [self.labelled]

    def embedding(self, part: Part) -> Tensor:
        if part not in self._embeddings:
            if part is Part.INITIAL_IMAGE:
                assert self.initial_encoder is not None, "`init_weights` makes it for objectives that list this part"
                self._embeddings[part] = self.initial_encoder.embed(self.labelled.squares[0])
            else:
                self._embeddings[part] = torch.cat([pairs.embed(part) for pairs in self.pairs])
        return self._embeddings[part]

    def describe(self, parts: Iterable[Part]) -> None:
        """Fill `descriptions` with one call of the mapper. Without a mapper, they are the embeddings."""
        if embeddings := {part: self.embedding(part) for part in parts}:
            rows = torch.cat(list(embeddings.values()))
            described = (self.v2l(rows) if self.v2l else rows).split([len(own) for own in embeddings.values()])
            self.descriptions |= zip(embeddings, described, strict=True)
