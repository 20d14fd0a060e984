"""CLIP trained on the labelled photos alone."""

_base_ = "_base_/photo.py"

method = "R-CLIP"
test_dataloader = dict(
    dataset=dict(domains=dict(paintings=_base_.benchmark.tests.paintings, drawings=_base_.benchmark.tests.drawings))
)
