"""Labelled VOC and unlabelled Comic2k, tested on all three kinds of art (Tables 1 and 4a)."""

_base_ = [
    "_base_/models/cddmsl_r50_c4.py",
    "_base_/mappers/paper.py",
    "_base_/datasets/voc_comic_twins.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="voc")
