"""Faster R-CNN C4 on an ImageNet ResNet-50, with an ordinary classifier."""

_base_ = "clip_r50_c4.py"

method = "F-RCNN"
model = dict(
    pretrained="imagenet",
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    backbone=dict(_delete_=True, type="ImageNetResNet", frozen_stages=1),
    roi_head=dict(_delete_=True, type="LinearBoxHead"),
)
