"""Direct visual alignment: the contrastive terms on the visual embeddings, with no mapper."""

_base_ = "cddmsl_photo_art.py"

method = "DVA"
model = dict(v2l=None, objectives=dict(distillation=None))
