"""All that training, testing and prediction may know about a detector."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor, nn

from cddmsl.common.paths import data_path


class Detector(nn.Module, ABC):
    """Images are normalised RGB (N, 3, H, W). Boxes are `x1 y1 x2 y2` in those images' pixels.

    The constructor takes `prompts`, the words for each class in label order, and opens no file.
    In training each sample has a `seed` for its random draws, and each loss is a mean over images. Neither then
    depends on how a batch is divided. A sample's `unannotated` lists the labels that its set has no boxes for. Their
    absence gives no loss.
    """

    score_thr = 0.05  # The threshold for testing.
    memory_advice = "Use smaller images."  # For when one image at a time takes too much memory.
    encoder_frozen = False  # Set for each step, from `model.freeze_encoder_in_burn_in`.

    @abstractmethod
    def loss(self, features: Any, samples: SampleList) -> dict[str, Tensor]:
        """The detection losses, by names that start with `loss_`."""

    @abstractmethod
    def predict(self, features: Any, samples: SampleList, score_thr: float) -> list[InstanceData]:
        """Each image's `bboxes`, `scores` and `labels`, of the detections above `score_thr`."""

    def features(self, images: Tensor) -> Any:
        """The work that `loss` and `predict` share with the objectives. By default, none."""
        return images

    def load_pretrained(self) -> None:
        """Load the weights that training starts from."""

    @classmethod
    def input_format(cls, settings: Mapping) -> dict[str, Any]:
        """For a detector of squares: the `size` and `stretch` of `FitSquare`, and the side of a `patch`."""
        return {}

    @classmethod
    def pretrained_settings(cls, settings: Mapping) -> dict[str, Any]:
        """Further settings that follow from the pretrained files, so that a checkpoint does without those."""
        return {}

    @classmethod
    def missing_weights(cls, pretrained: str) -> bool:
        """Whether `pretrained` names something that is neither on the disk nor for download."""
        return not data_path(pretrained).exists()

    def allow_detections(self, count: int) -> None:
        """Raise the limit of detections in one pass to at least `count`."""

    def recipe(self) -> dict[str, Any]:
        """The detector's settings that a resumed run must share with its checkpoint."""
        return {}

    def state_as_trained(self, dtype: torch.dtype) -> dict[str, Tensor]:
        """The state dict of what training in `dtype` computed, for prediction in any type."""
        return self.state_dict()

    def encoder_gradients(self) -> torch.set_grad_enabled:
        return torch.set_grad_enabled(torch.is_grad_enabled() and not self.encoder_frozen)


class ImageEncoder(nn.Module, ABC):
    input_size: int
    embed_dim: int

    @abstractmethod
    def embed(self, images: Tensor) -> Tensor:
        """Normalised RGB (N, 3, input_size, input_size) -> (N, embed_dim)."""


class RegionEmbedder(Detector):
    """A detector that also embeds images and regions, which the paper's objectives and captions need."""

    backbone: ImageEncoder
    map_channels: int  # Of `feature_map`.
    classification_losses: tuple[str, ...]  # The names of the losses that do not fit boxes.

    @abstractmethod
    def feature_map(self, features: Any) -> Tensor:
        """(N, map_channels, h, w)."""

    @abstractmethod
    def propose(self, features: Any, samples: SampleList) -> list[Tensor]:
        """Each image's (P, 4) proposals in training."""

    @abstractmethod
    def embed_regions(self, features: Any, boxes: Sequence[Tensor]) -> Tensor:
        """Each image's (R_i, 4) boxes -> (sum of R_i, embed_dim)."""
