"""Labelled photos and unlabelled paintings, also tested on drawings. Sized for two CPU cores."""

_base_ = "_base_/photo.py"

_people_art = "People-Art, https://github.com/BathVisArtData/PeopleArt"
_photo_art = "Photo-Art-50, https://github.com/BathVisArtData/PhotoArt50"

train_dataloader = dict(
    dataset=dict(twins=dict(paintings=dict(type="StyledTwins", path="paintings-unlabelled", source=_people_art)))
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            paintings=dict(path="paintings/instances.json", source=_people_art),
            drawings=dict(path="drawings/instances.json", source=_photo_art),
        )
    )
)
