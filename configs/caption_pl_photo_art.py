"""Caption pseudo-labels: an image's caption is the target for its twin."""

_base_ = "rclip_photo.py"

method = "Caption-PL"
model = dict(
    v2l=dict(type="V2LNeck", checkpoint=None),
    regions_per_image=4,
    objectives=dict(captions=dict(type="CaptionPseudoLabels")),
)
train_dataloader = dict(
    dataset=dict(twins=dict(paintings=dict(type="StyledTwins", **_base_.benchmark.unlabelled.paintings)))
)
