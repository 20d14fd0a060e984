"""CycleGAN between VOC and Clipart1k's training pictures. Its twins go in dt_clipart, and the reverse ones in
dt_clipart_to_voc.
"""

_base_ = "_base_/cyclegan.py"

_source = "Clipart1k, https://github.com/naoto0804/cross-domain-detection"

train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(clipart=dict(path="clipart/ImageSets/Main/train.txt", source=_source)),
        test=dict(clipart=dict(path="clipart/ImageSets/Main/test.txt", source=_source)),
    )
)
