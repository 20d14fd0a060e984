"""CLIP trained on the labelled photos alone."""

_base_ = "cddmsl_photo_art.py"

method = "R-CLIP"
model = dict(objectives=None)
