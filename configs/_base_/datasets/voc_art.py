"""PASCAL VOC 2007 and 2012, tested on three kinds of art and on VOC 2007. Configs add the unlabelled domain."""

_base_ = "pairs_800.py"

_voc = "http://host.robots.ox.ac.uk/pascal/VOC"
_art = dict(split="test", protocol="voc_area", source="https://github.com/naoto0804/cross-domain-detection")
_six = ["bicycle", "bird", "car", "cat", "dog", "person"]

train_dataloader = dict(
    dataset=dict(
        labelled=dict(
            voc2007=dict(path="VOCdevkit/VOC2007", split="trainval", source=_voc),
            voc2012=dict(path="VOCdevkit/VOC2012", split="trainval", source=_voc),
        )
    )
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            clipart=dict(path="clipart", **_art),
            watercolor=dict(path="watercolor", classes=_six, **_art),
            comic=dict(path="comic", classes=_six, **_art),
            voc2007=dict(path="VOCdevkit/VOC2007", split="test", protocol="voc11", source=_voc),
        )
    )
)
