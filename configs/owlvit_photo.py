"""OWL-ViT trained on the labelled photos alone."""

_base_ = ["_base_/own_owlvit.py", "_base_/datasets/photo_art_weather.py"]

method = "OWL-ViT"
model = dict(classes="voc")
train_dataloader = dict(dataset=dict(labelled=_base_.benchmark.labelled))
test_dataloader = dict(dataset=dict(domains=_base_.benchmark.tests))
