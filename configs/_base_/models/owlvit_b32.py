"""OWL-ViT B/32. `pretrained` takes any OWL-ViT or OWLv2, by its name on the hub or as a folder."""

model = dict(
    type="CDDMSL",
    detector="OwlViT",
    classes=None,
    pretrained="google/owlvit-base-patch32",
    precision="auto",
    data_preprocessor=dict(
        type="PairPreprocessor",
        mean=[122.7709383, 116.7460125, 104.09373615],
        std=[68.5005327, 66.6321579, 70.32316305],
        bgr_to_rgb=True,
    ),
    templates=["a photo of a {}"],
    backbone=dict(trained_layers=6),
    tiles=dict(most=5, mirror=True),
    train_cfg=dict(
        assigner=dict(
            type="HungarianAssigner",
            match_costs=[
                dict(type="FocalLossCost", weight=1.0),
                dict(type="BBoxL1Cost", weight=5.0, box_format="xywh"),
                dict(type="IoUCost", iou_mode="giou", weight=2.0),
            ],
        ),
        loss_cls=dict(type="QualityFocalLoss", beta=2.0, loss_weight=1.0),
        loss_bbox=dict(type="L1Loss", loss_weight=2.5),
        loss_iou=dict(type="GIoULoss", loss_weight=1.0),
        proposals=16,
    ),
    test_cfg=dict(score_thr=0.003, nms_pre=600, nms_iou=0.6, max_per_img=100),
)
