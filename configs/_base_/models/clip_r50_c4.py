"""Faster R-CNN C4 on CLIP's ResNet-50, with Detectron2's anchors, samplers and NMS."""

model = dict(
    type="CDDMSL",
    classes=None,  # The one list that sets labels, text embeddings and metric rows.
    pretrained="openai",
    precision="auto",
    data_preprocessor=dict(
        type="PairPreprocessor",
        mean=[122.7709383, 116.7460125, 104.09373615],
        std=[68.5005327, 66.6321579, 70.32316305],
        bgr_to_rgb=True,
    ),
    backbone=dict(type="CLIPResNet", frozen_stages=1),
    rpn_head=dict(
        type="C4RPNHead",
        feat_channels=1024,
        anchor_generator=dict(
            type="AnchorGenerator", scales=[2, 4, 8, 16, 32], ratios=[0.5, 1.0, 2.0], strides=[16], scale_major=False
        ),
        loss_bbox=dict(type="L1Loss"),
    ),
    roi_head=dict(type="TextBoxHead", temperature=0.01, focal_gamma=0.5, background_weight=0.2),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(type="CrowdAwareAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3, keep_best=True),
            sampler=dict(type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False),
        ),
        rpn_proposal=dict(nms_pre=12000, max_per_img=2000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0),
        rcnn=dict(
            assigner=dict(type="CrowdAwareAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5),
            sampler=dict(type="RandomSampler", num=512, pos_fraction=0.25, add_gt_as_proposals=True),
        ),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=6000, max_per_img=1000, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0),
        rcnn=dict(score_thr=0.05, nms_iou=0.5, max_per_img=100),
    ),
)
