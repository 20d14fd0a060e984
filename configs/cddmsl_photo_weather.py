"""Labelled photos and unlabelled roads in fog, rain and snow, also tested on sandstorms. Sized for two CPU cores."""

_base_ = "_base_/photo.py"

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
