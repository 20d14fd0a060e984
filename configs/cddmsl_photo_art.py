"""Labelled photos and unlabelled paintings, also tested on drawings. Sized for two CPU cores."""

_base_ = "_base_/photo.py"

train_dataloader = dict(
    dataset=dict(twins=dict(paintings=dict(type="StyledTwins", **_base_.benchmark.unlabelled.paintings)))
)
test_dataloader = dict(
    dataset=dict(domains=dict(paintings=_base_.benchmark.tests.paintings, drawings=_base_.benchmark.tests.drawings))
)
