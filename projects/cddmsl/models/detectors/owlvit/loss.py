"""The loss of a detector that predicts one box for each patch."""

from collections.abc import Mapping

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps, bbox_xyxy_to_cxcywh
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F

_CROWD_COVER = 0.5
_CERTAIN_BACKGROUND = -100.0  # A logit without a loss.
# An image's loss is divided by its number of objects, but a nearly empty image should not outweigh a full one.
_FEWEST_OBJECTS = 4


class SetLoss:
    """Each object is matched to one patch, whose target score is its box's IoU. Crowd regions are not background."""

    def __init__(self, assigner: Mapping, loss_cls: Mapping, loss_bbox: Mapping, loss_iou: Mapping) -> None:
        self.assigner = TASK_UTILS.build(assigner)
        self.loss_cls, self.loss_bbox, self.loss_iou = (MODELS.build(loss) for loss in (loss_cls, loss_bbox, loss_iou))

    def __call__(self, logits: Tensor, boxes: Tensor, sample: DetDataSample) -> dict[str, Tensor]:
        """One image's (P, classes) logits and (P, 4) `x1 y1 x2 y2` boxes in input pixels, both fp32."""
        truth, crowds = sample.gt_instances, sample.ignored_instances.bboxes
        # The matching refuses NaN. The losses keep it, so that the step is skipped.
        found = InstanceData(scores=logits.detach().nan_to_num(), bboxes=boxes.detach().nan_to_num())
        matched = self.assigner.assign(found, truth, sample.metainfo).gt_inds
        patches = matched.nonzero()[:, 0]
        predicted, objects = boxes[patches], truth[matched[patches] - 1]

        targets = torch.zeros_like(logits)
        targets[patches, objects.labels] = bbox_overlaps(found.bboxes[patches], objects.bboxes, is_aligned=True)
        if unannotated := sample.get("unannotated"):  # Their objects have no boxes here, and are no background.
            unknown = F.one_hot(torch.tensor(unannotated), logits.shape[1]).any(0).to(logits.device)
            logits = logits.masked_fill(unknown & (matched == 0)[:, None], _CERTAIN_BACKGROUND)
        in_crowd = (bbox_overlaps(found.bboxes, crowds, mode="iof") > _CROWD_COVER).any(1) & (matched == 0)
        size = boxes.new_tensor(sample.img_shape[::-1]).repeat(2)
        normalised = [bbox_xyxy_to_cxcywh(corners / size) for corners in (predicted, objects.bboxes)]
        count = max(len(patches), _FEWEST_OBJECTS)
        return {
            "loss_cls": self.loss_cls(logits, targets, (~in_crowd).float(), avg_factor=count),
            "loss_bbox": self.loss_bbox(*normalised, avg_factor=count),
            "loss_iou": self.loss_iou(predicted, objects.bboxes, avg_factor=count),
        }
