"""A small CycleGAN between photos and paintings, for two CPU cores. Its twins go in dt_paintings."""

_base_ = "_base_/cyclegan.py"

_voc = "PASCAL VOC, http://host.robots.ox.ac.uk/pascal/VOC"
_people_art = "People-Art, https://github.com/BathVisArtData/PeopleArt"

model = dict(generator=dict(width=32, blocks=4), discriminator=dict(width=32))
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    dataset=dict(
        labelled=dict(
            _delete_=True,
            voc=dict(path="voc/ImageSets/Main/train.txt", source=_voc),
            coco=dict(path="coco/images", source="COCO, https://cocodataset.org"),
        ),
        unlabelled=dict(paintings=dict(path="paintings-unlabelled", source=_people_art)),
        test=dict(
            voc=dict(path="voc/ImageSets/Main/val.txt", source=_voc),
            paintings=dict(path="paintings/images", source=_people_art),
            drawings=dict(path="drawings/images", source="Photo-Art-50, https://github.com/BathVisArtData/PhotoArt50"),
        ),
        load_size=192,
        crop_size=96,
    ),
)
train_cfg = dict(max_iters=3400)
auto_scale_lr = dict(base_batch_size=2)
default_hooks = dict(checkpoint=dict(interval=500, max_keep_ckpts=2))
