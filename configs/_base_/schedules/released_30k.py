"""The schedule of the authors' released code, whose rate falls in steps. docs/paper.md lists the differences."""

_base_ = "paper_30k.py"

param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, end=100, by_epoch=False),
    dict(type="MultiStepLR", milestones=[10000, 18000, 25000], gamma=0.1, by_epoch=False),
]
