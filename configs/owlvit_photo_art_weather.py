"""OWL-ViT on labelled photos, with unlabelled paintings and bad weather. Sized for two CPU cores."""

_base_ = "_base_/own_owlvit.py"

_voc = "PASCAL VOC, http://host.robots.ox.ac.uk/pascal/VOC"
_people_art = "People-Art, https://github.com/BathVisArtData/PeopleArt"
_dawn = "DAWN, https://data.mendeley.com/datasets/766ygrbt8y"

model = dict(classes="voc")
train_dataloader = dict(
    dataset=dict(
        labelled=dict(
            voc=dict(path="voc/ImageSets/Main/train.txt", source=_voc),
            coco=dict(path="coco/instances.json", source="COCO, https://cocodataset.org"),
        ),
        twins=dict(
            paintings=dict(type="StyledTwins", path="paintings-unlabelled", source=_people_art),
            weather=dict(type="StyledTwins", path="weather-unlabelled", source=_dawn),
        ),
    )
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            voc=dict(path="voc/ImageSets/Main/val.txt", source=_voc),
            paintings=dict(path="paintings/instances.json", source=_people_art),
            drawings=dict(
                path="drawings/instances.json", source="Photo-Art-50, https://github.com/BathVisArtData/PhotoArt50"
            ),
            weather=dict(path="weather/instances.json", source=_dawn),
            sandstorm=dict(path="sandstorm/instances.json", source=_dawn),
        )
    )
)
