"""All that the wrapper and the objectives may know about a detector."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import torch
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from cddmsl.common.paths import data_path

Features = TypeVar("Features")


class ImageEncoder(nn.Module, ABC):
    input_size: int
    embed_dim: int
    with_cp: bool  # Whether activations are computed again in the backward pass, to save memory.

    @abstractmethod
    def embed(self, images: Tensor) -> Tensor:
        """Normalised RGB (N, 3, input_size, input_size) -> (N, embed_dim)."""


class Detector(nn.Module, ABC, Generic[Features]):
    """Images are normalised RGB (N, 3, H, W). Boxes are `x1 y1 x2 y2` in those images' pixels.

    In training each sample has a `seed` for its random draws, and each loss is a mean over images. Neither then
    depends on how a batch is divided. A sample's `unannotated` lists the labels that its set has no boxes for. Their
    absence gives no loss.
    """

    map_channels: int  # Of `feature_map`.
    classification_losses: tuple[str, ...]  # The names of the losses that do not fit boxes.
    costly_settings: str  # What to lower when one image at a time takes too much memory.
    score_thr: float  # The threshold for testing.
    encoder_frozen = False  # Set by the wrapper for each step.

    @classmethod
    def missing_weights(cls, pretrained: str) -> bool:
        """Whether `pretrained` names something that is neither on the disk nor for download."""
        return not data_path(pretrained).exists()

    @classmethod
    def completed(cls, settings: Mapping) -> dict[str, Any]:
        """Further settings that follow from the pretrained files, so that a checkpoint does without them."""
        return {}

    @classmethod
    def picture_format(cls, settings: Mapping) -> dict[str, Any]:
        """The `size` and `stretch` of `FitSquare` that suit the pretrained weights, and the side of a `patch`."""
        return {}

    def allow_detections(self, count: int) -> None:
        """Raise the limit of detections in one pass to at least `count`."""

    def recipe(self) -> dict[str, Any]:
        """The detector's settings that a resumed run must share with its checkpoint."""
        return {}

    def state_as_trained(self, dtype: torch.dtype) -> dict[str, Tensor]:
        """The state dict of what training in `dtype` computed, for prediction in any type."""
        return self.state_dict()

    @property
    @abstractmethod
    def encoder(self) -> ImageEncoder:
        """The module that embeds whole images. It shares its weights with the detector."""

    @abstractmethod
    def load_encoder(self) -> None:
        """Give the encoder its pretrained weights. Only this method and the next open files."""

    @abstractmethod
    def load_class_embeddings(self) -> None:
        """Give the classifier the embeddings of the class names."""

    @abstractmethod
    def features(self, images: Tensor) -> Features:
        """One view's features, to be passed to the methods below."""

    @abstractmethod
    def feature_map(self, features: Features) -> Tensor:
        """(N, map_channels, h, w)."""

    @abstractmethod
    def propose(self, features: Features, samples: SampleList) -> list[Tensor]:
        """The proposals of `loss`, for images without labels."""

    @abstractmethod
    def loss(self, features: Features, samples: SampleList) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The detection losses, and each image's (P, 4) proposals."""

    @abstractmethod
    def embed_regions(self, features: Features, boxes: Sequence[Tensor]) -> Tensor:
        """Each image's (R_i, 4) boxes -> (sum of R_i, embed_dim)."""

    @abstractmethod
    def predict(self, features: Features, samples: SampleList, score_thr: float) -> list[InstanceData]:
        """Each image's `bboxes`, `scores` and `labels`, of the detections above `score_thr`."""

    def encoder_gradients(self) -> torch.set_grad_enabled:
        return torch.set_grad_enabled(torch.is_grad_enabled() and not self.encoder_frozen)
