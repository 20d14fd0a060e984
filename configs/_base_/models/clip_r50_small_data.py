"""For about a thousand labelled images and a CPU: CLIP stays intact while small new heads learn to find objects."""

_base_ = "clip_r50_c4.py"

model = dict(
    freeze_encoder_in_burn_in=True,
    backbone=dict(frozen_pool=True),
    rpn_head=dict(feat_channels=256),
    roi_head=dict(type="SplitBoxHead", background_weight=1.0),
    train_cfg=dict(
        # With so few proposals, a stricter NMS spends them on different objects.
        rpn_proposal=dict(nms_pre=1000, max_per_img=128, nms=dict(iou_threshold=0.6)),
        rcnn=dict(sampler=dict(num=32, pos_fraction=0.375)),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=1000, max_per_img=64, nms=dict(iou_threshold=0.55)),
        rcnn=dict(score_thr=0.01, nms_iou=0.4),
    ),
)
