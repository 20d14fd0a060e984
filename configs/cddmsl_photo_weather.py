"""Labelled photos and unlabelled roads in fog, rain and snow, also tested on sandstorms. Sized for two CPU cores."""

_base_ = "_base_/photo.py"

_dawn = "DAWN, https://data.mendeley.com/datasets/766ygrbt8y"

train_dataloader = dict(
    dataset=dict(twins=dict(weather=dict(type="StyledTwins", path="weather-unlabelled", source=_dawn)))
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            weather=dict(path="weather/instances.json", source=_dawn),
            sandstorm=dict(path="sandstorm/instances.json", source=_dawn),
            roads=dict(path="roads/data.yaml", source="BDD100k, https://bdd-data.berkeley.edu"),
        )
    )
)
