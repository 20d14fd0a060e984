"""Direct visual alignment with labelled VOC and unlabelled Comic2k."""

_base_ = [
    "_base_/models/dva_r50_c4.py",
    "_base_/datasets/voc_comic_twins.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="voc")
