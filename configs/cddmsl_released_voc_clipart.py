"""The Clipart experiment as the authors' released code runs it, which is without distillation."""

_base_ = [
    "_base_/models/cddmsl_r50_c4.py",
    "_base_/mappers/paper.py",
    "_base_/datasets/voc_clipart_twins.py",
    "_base_/schedules/released_30k.py",
    "_base_/runtime.py",
]

method = "CDDMSL (released schedule)"
# On four GPUs, their gather passes back a quarter of the contrastive gradient.
model = dict(classes="voc", objectives=dict(contrastive=dict(image_weight=0.25, region_weight=0.25), distillation=None))
