"""The region proposal network."""

from collections.abc import Mapping
from math import ceil, inf

import torch
from mmcv.ops import batched_nms
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.model import normal_init
from torch import Tensor, nn
from torch.nn import functional as F

from cddmsl.common.precision import full_precision
from cddmsl.models.detectors.faster_rcnn.deltas import DeltaCoder
from cddmsl.models.detectors.faster_rcnn.sampling import ExampleSampler


@MODELS.register_module()
class C4RPNHead(nn.Module):
    """An RPN on one map. Unlike MMDetection's, it makes a GPU wait only for NMS."""

    def __init__(
        self,
        in_channels: int,
        feat_channels: int,
        anchor_generator: Mapping,
        loss_bbox: Mapping,
        train_cfg: ConfigDict | None = None,
    ) -> None:
        super().__init__()
        self.coder = DeltaCoder()
        self.prior_generator, self.loss_bbox = TASK_UTILS.build(anchor_generator), MODELS.build(loss_bbox)
        if train_cfg:
            self.sampler = ExampleSampler(train_cfg.assigner, train_cfg.sampler)
        (per_cell,) = self.prior_generator.num_base_priors
        self.rpn_conv = nn.Conv2d(in_channels, feat_channels, 3, padding=1)
        self.rpn_cls, self.rpn_reg = nn.Conv2d(feat_channels, per_cell, 1), nn.Conv2d(feat_channels, 4 * per_cell, 1)
        for layer in (self.rpn_conv, self.rpn_cls, self.rpn_reg):
            normal_init(layer, std=0.01)

    @torch.no_grad()
    def forward(self, maps: Tensor) -> Tensor:
        """(N, C, h, w) -> (N, h, w, anchors, 5): a logit, then deltas."""
        return self._outputs(self.rpn_conv(maps))

    def loss(self, feature_map: Tensor, sample: DetDataSample) -> Tensor:
        """One image's (C, h, w) -> its objectness loss and its box loss. Anchors on the padding take no part."""
        height, width = (ceil(side / self.prior_generator.strides[0][0]) for side in sample.pad_shape[:2])
        height, width = feature_map[0, :height, :width].shape
        examples = self.sampler(self._anchors(height, width, feature_map.device), sample)
        cells, kinds = examples.rows // self.rpn_cls.out_channels, examples.rows % self.rpn_cls.out_channels
        outputs = self._outputs(self._convolve_at(feature_map, cells // width, cells % width)[..., None, None])
        chosen = outputs[torch.arange(len(kinds), device=kinds.device), 0, 0, kinds]
        score_losses = F.binary_cross_entropy_with_logits(chosen[:, 0], examples.positive.float(), reduction="none")
        if sample.get("unannotated"):  # What looks like an object here may be one whose class has no boxes.
            score_losses = score_losses * (examples.positive | (chosen[:, 0] < 0))
        box_loss = self.loss_bbox(
            chosen[:, 1:] * examples.positive[:, None], examples.targets(self.coder), reduction_override="sum"
        )
        return torch.stack([(score_losses * examples.counted).sum(), box_loss]) / examples.divisor

    @torch.no_grad()
    def propose(self, outputs: Tensor, sample: DetDataSample, cfg: ConfigDict) -> Tensor:
        """One image's outputs -> its (P, 4) proposals, best first."""
        anchors, outputs = self._anchors(len(outputs), outputs.shape[1], outputs.device), outputs.flatten(0, 2)
        scores, best = outputs[:, 0].topk(min(cfg.nms_pre, len(anchors)) if cfg.nms_pre > 0 else len(anchors))
        boxes = self.coder.decode(anchors[best], outputs[best, 1:], sample.img_shape)
        # Filtering would be a second wait. So a box that is too small becomes a copy of the best, which NMS removes.
        large = (boxes[:, 2:] - boxes[:, :2] > cfg.min_bbox_size).all(1)
        boxes = torch.where(large[:, None], boxes, boxes[large.byte().argmax(0, keepdim=True)])
        settings = {**cfg.nms, "class_agnostic": True, "split_thr": inf}
        _, kept = batched_nms(boxes, scores.masked_fill(~large, -inf), None, settings)
        return boxes[kept[: cfg.max_per_img]]

    def _convolve_at(self, feature_map: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """`rpn_conv` at n cells, (n, feat_channels). The other cells' backward pass would only multiply zeros."""
        padded, steps = F.pad(feature_map.permute(1, 2, 0), (0, 0, 1, 1, 1, 1)), torch.arange(3, device=rows.device)
        around = (rows[:, None, None] + steps[:, None]) * padded.shape[1] + columns[:, None, None] + steps
        patches = padded.flatten(0, 1).index_select(0, around.flatten()).view(len(rows), 9, -1)
        return F.linear(patches.mT.flatten(1), self.rpn_conv.weight.flatten(1), self.rpn_conv.bias)

    def _outputs(self, convolved: Tensor) -> Tensor:
        """In fp32: in 16 bits the logits would tie and the boxes move by pixels."""
        hidden = convolved.relu().float()
        with full_precision(hidden.device):
            logits, deltas = (layer(hidden).permute(0, 2, 3, 1) for layer in (self.rpn_cls, self.rpn_reg))
        return torch.cat([logits[..., None], deltas.unflatten(3, (-1, 4))], 4)

    def _anchors(self, height: int, width: int, device: torch.device) -> Tensor:
        (anchors,) = self.prior_generator.grid_priors([(height, width)], device="cpu")
        return anchors.to(device, non_blocking=True)
