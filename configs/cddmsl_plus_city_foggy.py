"""CDDMSL+ with labelled Cityscapes and unlabelled Foggy Cityscapes. Unmeasured: it has run on tiny models only.

The detector teaches itself, as OWL-ViT's patches are too coarse for these scenes. No true box meets a foggy image.
"""

_base_ = [
    "_base_/models/regionclip_r50_c4.py",
    "_base_/datasets/city_foggy.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

method = "CDDMSL+"
model = dict(classes="cityscapes")
teacher = dict(tiles=dict(most=5, mirror=True), score_thr=0.7)
train_dataloader = dict(dataset=dict(taught=dict(foggy=dict(path="cityscapes/leftImg8bit_foggy/train", beta=0.02))))
