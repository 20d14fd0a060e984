"""The least that a third party's detector needs: a loss and predictions."""

import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import nn
from torch.nn import functional as F
from torchvision.ops import batched_nms, generalized_box_iou_loss

from cddmsl.models.detector import Detector

STRIDE = 8


@MODELS.register_module()
class GridDetector(Detector):
    """Each cell of a grid predicts the class and the box of the object that covers it."""

    def __init__(self, prompts, width=32):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, width, STRIDE, STRIDE), nn.ReLU())
        for _ in range(3):
            self.layers.extend([nn.Conv2d(width, width, 3, padding=1), nn.ReLU()])
        self.layers.append(nn.Conv2d(width, 4 + len(prompts), 1))

    def cells(self, image):
        """One (3, H, W) image -> each cell's centre (n, 2), box (n, 4) and logits (n, classes)."""
        outputs = self.layers(image).float()
        rows, columns = (torch.arange(side, device=image.device) for side in outputs.shape[1:])
        centres = STRIDE * (torch.cartesian_prod(rows, columns).flip(1) + 0.5)
        outputs = outputs.flatten(1).T
        reach = 2 * STRIDE * F.softplus(outputs[:, :4])
        return centres, torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1), outputs[:, 4:]

    def loss(self, images, samples):
        loss_cls = loss_bbox = 0
        for image, sample in zip(images, samples, strict=True):
            centres, boxes, logits = self.cells(image)
            truth = sample.gt_instances
            inside = (centres[:, None] > truth.bboxes[:, :2]) & (centres[:, None] < truth.bboxes[:, 2:])
            cells, objects = inside.all(2).nonzero(as_tuple=True)
            targets = torch.zeros_like(logits)
            targets[cells, truth.labels[objects]] = 1
            loss_cls += F.binary_cross_entropy_with_logits(logits, targets)
            loss_bbox += generalized_box_iou_loss(boxes[cells], truth.bboxes[objects]).sum() / max(len(cells), 1)
        return {"loss_cls": loss_cls / len(images), "loss_bbox": loss_bbox / len(images)}

    def predict(self, images, samples, score_thr):
        results = []
        for image in images:
            _, boxes, logits = self.cells(image)
            scores, labels = logits.sigmoid().max(1)
            found = InstanceData(bboxes=boxes, scores=scores, labels=labels)[scores > score_thr]
            results.append(found[batched_nms(found.bboxes, found.scores, found.labels, 0.4)])
        return results
