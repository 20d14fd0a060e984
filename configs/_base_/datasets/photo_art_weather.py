"""The sets of the CPU benchmarks: labelled photos, unlabelled paintings and bad weather, and five tests."""

_voc = "PASCAL VOC, http://host.robots.ox.ac.uk/pascal/VOC"
_people_art = "People-Art, https://github.com/BathVisArtData/PeopleArt"
_photo_art = "Photo-Art-50, https://github.com/BathVisArtData/PhotoArt50"
_dawn = "DAWN, https://data.mendeley.com/datasets/766ygrbt8y"

benchmark = dict(
    labelled=dict(
        voc=dict(path="voc/ImageSets/Main/train.txt", source=_voc),
        coco=dict(path="coco/instances.json", source="COCO, https://cocodataset.org"),
    ),
    unlabelled=dict(
        paintings=dict(path="paintings-unlabelled", source=_people_art),
        weather=dict(path="weather-unlabelled", source=_dawn),
    ),
    tests=dict(
        voc=dict(path="voc/ImageSets/Main/val.txt", source=_voc),
        paintings=dict(path="paintings/instances.json", source=_people_art),
        drawings=dict(path="drawings/instances.json", source=_photo_art),
        weather=dict(path="weather/instances.json", source=_dawn),
        sandstorm=dict(path="sandstorm/instances.json", source=_dawn),
    ),
)
