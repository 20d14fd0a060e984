"""The labelled photos alone."""

_base_ = "../cddmsl_photo_art_weather.py"

method = "R-CLIP"
model = dict(objectives=None)
