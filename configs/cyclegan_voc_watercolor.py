"""CycleGAN between VOC and Watercolor2k's training pictures. Its twins go in dt_watercolor, and the reverse ones in
dt_watercolor_to_voc.
"""

_base_ = "_base_/cyclegan.py"

_source = "Watercolor2k, https://github.com/naoto0804/cross-domain-detection"

train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(watercolor=dict(path="watercolor/ImageSets/Main/train.txt", source=_source)),
        test=dict(watercolor=dict(path="watercolor/ImageSets/Main/test.txt", source=_source)),
    )
)
