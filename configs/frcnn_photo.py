"""An ImageNet Faster R-CNN trained on the labelled photos alone."""

_base_ = "rclip_photo.py"

method = "F-RCNN"
model = dict(
    pretrained="imagenet",
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(_delete_=True, type="ImageNetResNet", frozen_stages=1),
    roi_head=dict(_delete_=True, type="LinearBoxHead"),
)
