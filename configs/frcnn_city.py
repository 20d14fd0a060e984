"""An ImageNet Faster R-CNN trained on Cityscapes alone."""

_base_ = [
    "_base_/models/imagenet_r50_c4.py",
    "_base_/datasets/city_foggy.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="cityscapes")
