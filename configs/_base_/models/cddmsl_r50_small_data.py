"""For about a thousand labelled images and a CPU: CLIP stays intact while small new heads learn to find objects."""

_base_ = "cddmsl_r50_c4.py"

model = dict(
    pretrained="openai",
    freeze_encoder_in_burn_in=True,
    backbone=dict(frozen_pool=True),
    rpn_head=dict(feat_channels=256),
    roi_head=dict(type="SplitBoxHead", background_weight=1.0),
    v2l=dict(checkpoint=None),
    regions_per_image=4,
    objectives=dict(contrastive=dict(image_weight=0.25, region_weight=0.25, temperature=0.1)),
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
