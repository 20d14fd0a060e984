"""From pictures to detections, as testing, prediction and every teacher do it."""

from dataclasses import dataclass, field
from functools import partial

import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from cddmsl.models.detector import Detector
from cddmsl.models.tiles import Tiles, crop

# Two classes on one object have nearly the same box. A rider and a bicycle seldom pass 0.6.
_SAME_OBJECT_IOU = 0.7
_LARGEST_FLOAT_CROP = 4_000_000  # Pixels. A larger one is shrunk in 8 bits, to save memory.


def one_class_each(found: InstanceData) -> InstanceData:
    """Drop each detection that repeats a better one's box. The rest are returned best first."""
    return found[nms(found.bboxes.float(), found.scores.float(), _SAME_OBJECT_IOU)]


@dataclass(frozen=True)
class Inference:
    """Normalised images (N, 3, H, W) -> each one's `bboxes` in those pixels, `scores` and `labels`.

    Args:
        preprocessor: Normalises the tiles that are cut from a sample's `original` picture.
    """

    detector: Detector
    score_thr: float
    one_class: bool = False
    tiles: Tiles = field(default_factory=Tiles)
    preprocessor: nn.Module | None = None

    def __call__(self, images: Tensor, samples: SampleList) -> list[InstanceData]:
        if self.tiles.most:
            results = [
                self.tiles.detect(self.detector, image, sample, partial(self._crop, image, sample), self.score_thr)
                for image, sample in zip(images, samples, strict=True)
            ]
        else:
            results = self.detector.predict(self.detector.features(images), samples, self.score_thr)
        return list(map(one_class_each, results)) if self.one_class else results

    def _crop(self, image: Tensor, sample: DetDataSample, window: Tensor) -> tuple[Tensor, Tensor]:
        if not (self.preprocessor and "original" in sample):  # MMDetection's inference keeps only the resized picture.
            return crop(image[:, : sample.img_shape[0], : sample.img_shape[1]], window)
        pixels, window = crop(torch.from_numpy(sample.original).permute(2, 0, 1), window)
        if pixels[0].numel() > _LARGEST_FLOAT_CROP:
            pixels = F.interpolate(pixels[None], sample.img_shape, mode="bicubic", antialias=True)[0]
        return self.preprocessor({"inputs": [pixels], "data_samples": None})["inputs"][0], window


class Teacher(Inference):
    """Gives pseudo-labels. Its detector may be a run's moving average, a checkpoint's or a ready-made one."""

    @torch.no_grad()
    def __call__(self, images: Tensor, samples: SampleList) -> list[InstanceData]:
        self.detector.eval()
        results = super().__call__(images, samples)
        return [found[(found.bboxes[:, 2:] > found.bboxes[:, :2]).all(1)] for found in results]
