"""The box heads: the paper's, one for small data that leaves CLIP's embedding alone, and Faster R-CNN's own."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import batched_nms

from cddmsl.common.precision import full_precision
from cddmsl.models.detectors.faster_rcnn.backbone import C4ResNet
from cddmsl.models.detectors.faster_rcnn.class_embeddings import TextClassifier
from cddmsl.models.detectors.faster_rcnn.deltas import DeltaCoder
from cddmsl.models.detectors.faster_rcnn.region_encoder import Regions
from cddmsl.models.detectors.faster_rcnn.sampling import Examples

_UNUSED = -1


def focal_loss(logits: Tensor, labels: Tensor, gamma: float, background_weight: float) -> Tensor:
    """Mean of cross-entropy times `(1 - p_true) ** gamma`. `logits` is (R, classes + 1), background last.

    Rows with the label `_UNUSED` do not count.
    """
    entropy = F.cross_entropy(logits.float(), labels, ignore_index=_UNUSED, reduction="none")
    # The power has an infinite slope at zero, which confident rows reach.
    p_wrong = (-torch.expm1(-entropy)).clamp(min=1e-12)
    weights = torch.where(labels == logits.shape[1] - 1, background_weight, 1.0)
    return (entropy * p_wrong**gamma * weights).sum() / (labels != _UNUSED).sum().clamp(min=1)


class BoxHead(nn.Module):
    """Losses and decoding. `forward` gives logits (R, classes + 1), background last, and deltas (R, classes, 4)."""

    def __init__(self, classes: int, focal_gamma: float = 0.5, background_weight: float = 0.2) -> None:
        super().__init__()
        self.classes, self.focal_gamma, self.background_weight = classes, focal_gamma, background_weight
        self.coder = DeltaCoder(shift_unit=0.1, ratio_unit=0.2)

    def loss(self, logits: Tensor, deltas: Tensor, examples: Examples, unannotated: Sequence[int] = ()) -> Tensor:
        """One image's outputs -> its class loss and its box loss.

        A region without a box is background or of any `unannotated` class, so their probabilities are summed.
        """
        if unannotated:
            unboxed = F.one_hot(torch.tensor([*unannotated, self.classes])).any(0).to(logits.device, non_blocking=True)
            pooled = logits.masked_fill(~unboxed, -torch.inf).logsumexp(1, keepdim=True)
            pooled = torch.cat([logits.masked_fill(unboxed, -torch.inf)[:, :-1], pooled], 1)
            logits = torch.where(examples.positive[:, None], logits, pooled)
        labels = torch.where(examples.positive, examples.labels, self.classes).masked_fill(~examples.counted, _UNUSED)
        own_deltas = deltas[torch.arange(len(labels), device=labels.device), examples.labels]
        errors = own_deltas * examples.positive[:, None] - examples.targets(self.coder)
        class_loss = focal_loss(logits, labels, self.focal_gamma, self.background_weight)
        return torch.stack([class_loss, errors.abs().sum() / examples.divisor])

    def predict(self, logits: Tensor, deltas: Tensor, proposals: Tensor, shape: tuple, cfg: Mapping) -> InstanceData:
        """One image's detections, best first, in input pixels. `shape` is its (height, width)."""
        scores = logits.softmax(1)[:, :-1]
        region, labels = (scores > cfg["score_thr"]).nonzero(as_tuple=True)
        scores = scores[region, labels]
        boxes = self.coder.decode(proposals[region], deltas[region, labels], shape)
        kept = batched_nms(boxes, scores, labels, cfg["nms_iou"])[: cfg["max_per_img"]]
        return InstanceData(bboxes=boxes[kept], scores=scores[kept], labels=labels[kept])


def _output_layer(inputs: int, outputs: int, std: float = 0.001) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


@MODELS.register_module()
class TextBoxHead(BoxHead):
    """The paper's head. The embedding carries everything: class, background (a zero vector) and a box per class."""

    def __init__(self, backbone: C4ResNet, classes: int, temperature: float = 0.01, **settings: Any) -> None:
        super().__init__(classes, **settings)
        self.classifier = TextClassifier(classes, backbone.embed_dim, temperature)
        self.box = _output_layer(backbone.embed_dim, 4 * classes)

    def forward(self, regions: Regions) -> tuple[Tensor, Tensor]:
        with full_precision(regions.embedding.device):
            deltas = self.box(regions.embedding).unflatten(1, (self.classes, 4))
        return F.pad(self.classifier(regions.embedding), (0, 1)), deltas


@MODELS.register_module()
class SplitBoxHead(BoxHead):
    """The embedding only names the object. Whether there is one, and where, is read from `layer4`'s grid.

    Args:
        class_gain: The scale of a learned linear term on the class logits, which starts at zero.
    """

    def __init__(
        self,
        backbone: C4ResNet,
        classes: int,
        temperature: float = 0.01,
        channels: int = 64,
        hidden: int = 512,
        class_gain: float = 40.0,
        **settings: Any,
    ) -> None:
        super().__init__(classes, **settings)
        self.classifier = TextClassifier(classes, backbone.embed_dim, temperature)
        self.class_gain = class_gain
        self.trunk = nn.Sequential(
            nn.GroupNorm(32, backbone.grid_channels),
            nn.Conv2d(backbone.grid_channels, channels, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(channels * backbone.grid_side**2, hidden),
            nn.ReLU(),
        )
        self.objectness = nn.Linear(hidden, 1)
        self.box = _output_layer(hidden, 4)
        self.correction = nn.Linear(backbone.embed_dim, classes, bias=False)
        nn.init.zeros_(self.correction.weight)

    def forward(self, regions: Regions) -> tuple[Tensor, Tensor]:
        # Before torch 2.11, GroupNorm's backward pass crashes on a channels-last input that needs no gradient.
        crashes = torch.is_grad_enabled() and not regions.grids[0].requires_grad
        hidden = torch.cat([self.trunk(grid.contiguous() if crashes else grid) for grid in regions.grids]).float()
        with full_precision(hidden.device):
            correction = self.class_gain * self.correction(F.normalize(regions.embedding))
            names = (self.classifier(regions.embedding) + correction).log_softmax(1)
            logits = F.pad(names + self.objectness(hidden), (0, 1))
            return logits, self.box(hidden)[:, None].expand(-1, self.classes, -1)


@MODELS.register_module()
class LinearBoxHead(BoxHead):
    """An ordinary learned classifier under plain cross-entropy, for the F-RCNN baseline."""

    def __init__(self, backbone: C4ResNet, classes: int) -> None:
        super().__init__(classes, focal_gamma=0.0, background_weight=1.0)
        self.classifier = _output_layer(backbone.embed_dim, classes + 1, std=0.01)
        self.box = _output_layer(backbone.embed_dim, 4 * classes)

    def forward(self, regions: Regions) -> tuple[Tensor, Tensor]:
        with full_precision(regions.embedding.device):
            return self.classifier(regions.embedding), self.box(regions.embedding).unflatten(1, (self.classes, 4))
