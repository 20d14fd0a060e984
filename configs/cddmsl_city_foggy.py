"""The paper's weather experiment: labelled Cityscapes and unlabelled Foggy Cityscapes, tested on Foggy and BDD100k."""

_base_ = [
    "_base_/models/cddmsl_r50_c4.py",
    "_base_/mappers/paper.py",
    "_base_/datasets/city_foggy_twins.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes=["person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"])
