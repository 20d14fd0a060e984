"""What the CPU benchmarks share: about a thousand labelled photos from VOC and COCO, and Flickr8k's captions."""

_base_ = [
    "models/clip_r50_small_data.py",
    "mappers/small.py",
    "datasets/pairs_320.py",
    "datasets/photo_art_weather.py",
    "schedules/small_data.py",
    "runtime.py",
]

model = dict(classes="voc")
mapper = dict(
    captions=dict(
        path="flickr8k/Flickr8k.token.txt", source="Flickr8k, https://hockenmaier.cs.illinois.edu/8k-pictures.html"
    )
)
train_dataloader = dict(dataset=dict(labelled=_base_.benchmark.labelled))
test_dataloader = dict(dataset=dict(domains=dict(voc=_base_.benchmark.tests.voc)))
default_hooks = dict(checkpoint=dict(interval=200, max_keep_ckpts=2))
