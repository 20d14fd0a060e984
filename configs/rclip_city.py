"""RegionCLIP trained on the labelled domain alone. The paper gives this baseline a batch of 12."""

_base_ = [
    "_base_/models/regionclip_r50_c4.py",
    "_base_/datasets/city_foggy.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

model = dict(classes="cityscapes")
train_dataloader = dict(batch_size=12)
