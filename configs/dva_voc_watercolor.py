"""Direct visual alignment with labelled VOC and unlabelled Watercolor2k."""

_base_ = [
    "_base_/models/dva_r50_c4.py",
    "_base_/datasets/voc_watercolor_twins.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="voc")
