"""Adaptive MT with labelled Cityscapes and unlabelled Foggy Cityscapes."""

_base_ = [
    "_base_/models/adaptive_mt_r50_c4.py",
    "_base_/datasets/city_foggy.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="cityscapes")
train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(
            foggy=dict(
                images=dict(path="cityscapes/leftImg8bit_foggy/train", beta=0.02), twins=dict(type="AugmentedTwins")
            )
        ),
    )
)
