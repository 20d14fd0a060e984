"""An image's caption is the target for its twin."""

_base_ = "../cddmsl_photo_art_weather.py"

method = "Caption-PL"
model = dict(objectives=dict(_delete_=True, captions=dict(type="CaptionPseudoLabels")))
