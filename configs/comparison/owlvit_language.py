"""CDDMSL+ with the paper's three terms."""

_base_ = "../cddmsl_owlvit_photo_art_weather.py"

method = "CDDMSL+ with the language terms"
train_dataloader = dict(dataset=dict(taught=_base_.benchmark.unlabelled))
