"""The contrastive terms on the visual embeddings."""

_base_ = "../cddmsl_photo_art_weather.py"

method = "DVA"
model = dict(v2l=None, objectives=dict(distillation=None))
