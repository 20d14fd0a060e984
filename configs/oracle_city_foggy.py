"""An ORACLE: it trains on Foggy Cityscapes with labels. Its Foggy score is an upper reference, not adaptation."""

_base_ = [
    "_base_/models/regionclip_r50_c4.py",
    "_base_/datasets/city_foggy.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

method = "Oracle"
model = dict(classes="cityscapes")
train_dataloader = dict(dataset=dict(labelled=dict(foggy=dict(path="cityscapes/leftImg8bit_foggy/train", beta=0.02))))
