"""Matching of anchors and proposals to boxes."""

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torchvision.ops import box_area, box_iou

_IGNORED, _BACKGROUND = -1, 0


@TASK_UTILS.register_module()
class CrowdAwareAssigner(BaseAssigner):
    """Detectron2's IoU matching, in which a crowd region is never background.

    `MaxIoUAssigner` differs in three ways: it hands a box's best anchor to that box even if the anchor overlaps
    another more, it trains crowds as background in an image without objects, and it drops objects inside crowds.

    Args:
        keep_best: Each box's best priors are positive, however low their IoU.
        crowd_cover: A negative prior is ignored when a crowd region covers more than this share of it.
    """

    def __init__(
        self, pos_iou_thr: float, neg_iou_thr: float, keep_best: bool = False, crowd_cover: float = 0.5
    ) -> None:
        self.pos_iou_thr, self.neg_iou_thr = pos_iou_thr, neg_iou_thr
        self.keep_best, self.crowd_cover = keep_best, crowd_cover

    def assign(
        self, pred_instances: InstanceData, gt_instances: InstanceData, gt_instances_ignore: InstanceData | None = None
    ) -> AssignResult:
        priors = pred_instances.priors
        matched = torch.full((len(priors),), _BACKGROUND, device=priors.device)  # Positives: 1 + the box's index.
        labels, best_iou = torch.full_like(matched, -1), priors.new_zeros(len(priors))
        if len(gt_instances) and len(priors):
            iou = box_iou(gt_instances.bboxes, priors).nan_to_num()
            best_iou, best_box = iou.max(0)
            positive = best_iou >= self.pos_iou_thr
            if self.keep_best:
                positive |= ((iou == iou.amax(1, keepdim=True)) & (iou > 0)).any(0)
            matched = torch.where(positive, best_box + 1, matched.masked_fill(best_iou >= self.neg_iou_thr, _IGNORED))
            labels = torch.where(positive, gt_instances.labels[best_box], labels)
        if gt_instances_ignore and len(priors):
            crowds = gt_instances_ignore.bboxes[:, None]
            shared = (priors[:, 2:].minimum(crowds[..., 2:]) - priors[:, :2].maximum(crowds[..., :2])).clamp(min=0)
            covered = shared.prod(2).amax(0) > self.crowd_cover * box_area(priors)
            matched = matched.masked_fill(covered & (matched == _BACKGROUND), _IGNORED)
        return AssignResult(len(gt_instances), matched, best_iou, labels)
