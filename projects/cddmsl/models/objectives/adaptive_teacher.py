"""The two signals of Adaptive Teacher (Li et al., CVPR 2022), the paper's Adaptive MT baseline."""

from itertools import pairwise

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.models.inference import Teacher
from cddmsl.models.objectives.base import Objective, Sizes
from cddmsl.models.views import Views


@MODELS.register_module()
class PseudoLabels(Objective):
    """The teacher labels an unlabelled image, and the detector learns from its strongly augmented twin.

    Only the classification terms are used, since a confident class says little about a box's edges.
    """

    needs = ("unlabelled", "teacher")

    def __init__(self, sizes: Sizes, weight: float = 1.0, score_thr: float = 0.8) -> None:
        super().__init__()
        self.weight, self.score_thr = weight, score_thr

    def forward(self, views: Views) -> dict[str, Tensor]:
        pairs = views.unlabelled
        assert pairs and views.teacher
        detections = Teacher(views.teacher, self.score_thr)(pairs.images, pairs.samples)
        samples = [
            DetDataSample(metainfo=sample.metainfo, gt_instances=found, ignored_instances=found[:0])
            for sample, found in zip(pairs.samples, detections, strict=True)
        ]
        losses = pairs.detector.loss(pairs.twin_features, samples)
        return {f"{name}_pseudo": self.weight * losses[name] for name in pairs.detector.classification_losses}


@MODELS.register_module()
class DomainDiscriminator(Objective):
    """Learns to tell the labelled domain's feature cells from the unlabelled one's. The encoder learns to fool it."""

    needs = ("unlabelled",)

    def __init__(self, sizes: Sizes, weight: float = 0.1, channels: int = 256) -> None:
        super().__init__()
        self.weight = weight
        widths = (sizes.feature_map, channels, channels // 2, channels // 2)
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.layers.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(0.2)])
        self.layers.append(nn.Conv2d(widths[-1], 1, 3, padding=1))

    def forward(self, views: Views) -> dict[str, Tensor]:
        assert views.unlabelled
        losses = []
        for domain, pairs in enumerate((views.labelled, views.unlabelled)):
            maps = pairs.detector.feature_map(pairs.features)
            reversed_gradient = 2 * maps.detach() - maps
            logits = self.layers(reversed_gradient).float()
            losses.append(F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, domain)))
        return {"loss_domain": self.weight * (losses[0] + losses[1])}
