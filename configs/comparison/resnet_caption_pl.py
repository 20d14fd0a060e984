"""An image's caption is the target for its twin."""

_base_ = "../caption_pl_photo_art.py"

train_dataloader = dict(
    dataset=dict(twins=dict(weather=dict(type="StyledTwins", **_base_.benchmark.unlabelled.weather)))
)
test_dataloader = dict(dataset=dict(domains=_base_.benchmark.tests))
