"""CycleGAN between VOC and Comic2k's training pictures. Its twins go in dt_comic, and the reverse ones in
dt_comic_to_voc.
"""

_base_ = "_base_/cyclegan.py"

_source = "Comic2k, https://github.com/naoto0804/cross-domain-detection"

train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(comic=dict(path="comic/ImageSets/Main/train.txt", source=_source)),
        test=dict(comic=dict(path="comic/ImageSets/Main/test.txt", source=_source)),
    )
)
