"""Direct visual alignment: the contrastive terms on the visual embeddings of photos and painted twins."""

_base_ = "rclip_photo.py"

method = "DVA"
model = dict(
    regions_per_image=4,
    objectives=dict(
        contrastive=dict(type="ContrastiveHead", image_weight=0.25, region_weight=0.25, temperature=0.1, symmetric=True)
    ),
)
train_dataloader = dict(
    dataset=dict(twins=dict(paintings=dict(type="StyledTwins", **_base_.benchmark.unlabelled.paintings)))
)
