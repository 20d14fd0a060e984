"""What the CPU benchmarks share: about a thousand labelled photos from VOC and COCO, and Flickr8k's captions."""

_base_ = [
    "models/cddmsl_r50_small_data.py",
    "mappers/small.py",
    "datasets/pairs_320.py",
    "schedules/small_data.py",
    "runtime.py",
]

model = dict(classes="voc")
mapper = dict(
    captions=dict(
        path="flickr8k/Flickr8k.token.txt", source="Flickr8k, https://hockenmaier.cs.illinois.edu/8k-pictures.html"
    )
)
train_dataloader = dict(
    dataset=dict(
        labelled=dict(
            voc=dict(path="voc/ImageSets/Main/train.txt", source="PASCAL VOC, http://host.robots.ox.ac.uk/pascal/VOC"),
            coco=dict(path="coco/instances.json", source="COCO, https://cocodataset.org"),
        )
    )
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(
            voc=dict(path="voc/ImageSets/Main/val.txt", source="PASCAL VOC, http://host.robots.ox.ac.uk/pascal/VOC")
        )
    )
)
default_hooks = dict(checkpoint=dict(interval=200, max_keep_ckpts=2))
