"""Labelled photos and unlabelled roads in fog, rain and snow, also tested on sandstorms. Sized for two CPU cores."""

_base_ = "_base_/photo.py"

method = "CDDMSL"
model = dict(
    v2l=dict(type="V2LNeck", checkpoint=None),
    regions_per_image=4,
    objectives=dict(
        contrastive=dict(
            type="ContrastiveHead", image_weight=0.25, region_weight=0.25, temperature=0.1, symmetric=True
        ),
        distillation=dict(type="Distillation", weight=1.0),
    ),
)
train_dataloader = dict(
    dataset=dict(twins=dict(weather=dict(type="StyledTwins", **_base_.benchmark.unlabelled.weather)))
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            weather=_base_.benchmark.tests.weather,
            sandstorm=_base_.benchmark.tests.sandstorm,
            roads=dict(path="roads/data.yaml", source="BDD100k, https://bdd-data.berkeley.edu"),
        )
    )
)
