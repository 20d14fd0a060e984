"""Direct visual alignment with labelled Cityscapes and unlabelled Foggy Cityscapes."""

_base_ = [
    "_base_/models/dva_r50_c4.py",
    "_base_/datasets/city_foggy_twins.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="cityscapes")
