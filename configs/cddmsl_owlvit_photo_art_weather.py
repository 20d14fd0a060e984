"""The paper's three terms on OWL-ViT."""

_base_ = ["owlvit_photo.py", "_base_/mappers/small.py"]

method = "CDDMSL on OWL-ViT"
model = dict(
    v2l=dict(type="V2LNeck", checkpoint=None),
    regions_per_image=4,
    objectives=dict(
        contrastive=dict(type="ContrastiveHead", image_weight=0.25, region_weight=0.25, temperature=0.1),
        distillation=dict(type="Distillation", weight=1.0),
    ),
)
train_dataloader = dict(
    dataset=dict(twins={name: dict(type="StyledTwins", **spec) for name, spec in _base_.benchmark.unlabelled.items()})
)
