"""The labelled photos alone."""

_base_ = "../rclip_photo.py"

test_dataloader = dict(dataset=dict(domains=_base_.benchmark.tests))
