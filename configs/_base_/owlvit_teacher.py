"""OWL-ViT's burn-in alone, as another detector's teacher. That run gives it the classes and the labelled sets."""

_base_ = "own_owlvit.py"

method = "OWL-ViT"
train_cfg = dict(max_iters=400)
param_scheduler = dict(hold=1.0)
