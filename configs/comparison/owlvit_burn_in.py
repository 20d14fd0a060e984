"""The burn-in that the OWL-ViT rows share, and the teacher of all CDDMSL+ rows."""

_base_ = "../owlvit_photo.py"

train_cfg = dict(max_iters=400)
param_scheduler = dict(hold=1.0)
