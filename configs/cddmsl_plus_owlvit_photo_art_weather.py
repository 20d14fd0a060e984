"""CDDMSL+ on OWL-ViT, with labelled photos and unlabelled paintings and bad weather. Sized for two CPU cores."""

_base_ = ["_base_/own_owlvit.py", "_base_/datasets/photo_art_weather.py"]

model = dict(classes="voc")
train_dataloader = dict(dataset=dict(labelled=_base_.benchmark.labelled, taught=_base_.benchmark.unlabelled))
test_dataloader = dict(dataset=dict(domains=_base_.benchmark.tests))
