"""What the objectives of one step share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import torch
from mmdet.structures import SampleList
from torch import Tensor
from torch.nn import functional as F

from cddmsl.models.detector import Detector, ImageEncoder


class Part(Enum):
    """Something that has an embedding. Row i of a twin's part pairs with row i of the source's."""

    IMAGE = auto()
    TWIN_IMAGE = auto()
    INITIAL_IMAGE = auto()  # The source through B0, the encoder as it was before training.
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
class Views:
    """A labelled batch and its twins. Each result is computed at its first use, and once.

    Attributes:
        images: Normalised and padded, (N, 3, H, W), as are `twins`.
        features: The detector's features of `images`.
        proposals: Each source image's (P, 4) proposals, in the pixels of `images`.
    """

    detector: Detector
    initial_encoder: ImageEncoder | None
    images: Tensor
    twins: Tensor
    samples: SampleList
    features: Any
    proposals: Sequence[Tensor]
    regions_per_image: int

    @cached_property
    def twin_features(self) -> Any:
        return self.detector.features(self.twins)

    @cached_property
    def regions(self) -> list[Tensor]:
        """Random proposals of each source image, to be pooled from both views."""
        return [boxes[torch.randperm(len(boxes))[: self.regions_per_image]] for boxes in self.proposals]

    def describe(self, parts: Iterable[Part], v2l: Callable[[Tensor], Tensor]) -> dict[Part, Tensor]:
        """The descriptions of `parts`, from one call of `v2l`."""
        embeddings = {part: self._embed(part) for part in dict.fromkeys(parts)}
        if not embeddings:
            return {}
        descriptions = v2l(torch.cat(list(embeddings.values()))).split([len(rows) for rows in embeddings.values()])
        return dict(zip(embeddings, descriptions, strict=True))

    def _embed(self, part: Part) -> Tensor:
        if part is Part.INITIAL_IMAGE:
            assert self.initial_encoder is not None, "`init_weights` makes the initial encoder"
            return self.initial_encoder.embed(self._squares[0])
        if part in (Part.IMAGE, Part.TWIN_IMAGE):
            return self._image_embeddings[part is Part.TWIN_IMAGE]
        return self.detector.embed_regions(self.features if part is Part.REGIONS else self.twin_features, self.regions)

    @cached_property
    def _squares(self) -> Tensor:
        """(view, N, 3, size, size)."""
        size, shapes = self.detector.encoder.input_size, [sample.img_shape for sample in self.samples]
        return torch.stack(
            [
                torch.stack([centre_square(image[:, :h, :w], size) for image, (h, w) in zip(view, shapes, strict=True)])
                for view in (self.images, self.twins)
            ]
        )

    @cached_property
    def _image_embeddings(self) -> tuple[Tensor, ...]:
        return self.detector.encoder.embed(self._squares.flatten(0, 1)).chunk(2)
