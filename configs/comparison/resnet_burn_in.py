"""The burn-in that the ResNet rows share, at the rates of the whole schedule."""

_base_ = "resnet_source.py"

train_cfg = dict(max_iters=2400)
param_scheduler = dict(end=3000)
