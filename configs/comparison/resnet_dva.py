"""The contrastive terms on the visual embeddings."""

_base_ = "../dva_photo_art.py"

train_dataloader = dict(
    dataset=dict(twins=dict(weather=dict(type="StyledTwins", **_base_.benchmark.unlabelled.weather)))
)
test_dataloader = dict(dataset=dict(domains=_base_.benchmark.tests))
