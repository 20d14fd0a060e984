"""Adaptive MT with labelled VOC and unlabelled Watercolor2k."""

_base_ = [
    "_base_/models/adaptive_mt_r50_c4.py",
    "_base_/datasets/voc_art.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="voc")
train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(
            watercolor=dict(images=dict(path="watercolor", split="train"), twins=dict(type="AugmentedTwins"))
        )
    )
)
