"""Labelled photos and unlabelled paintings, also tested on drawings. Sized for two CPU cores."""

_base_ = "dva_photo_art.py"

method = "CDDMSL"
model = dict(
    v2l=dict(type="V2LNeck", checkpoint=None), objectives=dict(distillation=dict(type="Distillation", weight=1.0))
)
