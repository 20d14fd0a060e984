"""OWL-ViT trained on the labelled photos alone."""

_base_ = "cddmsl_plus_owlvit_photo_art_weather.py"

method = "OWL-ViT"
train_dataloader = dict(dataset=dict(taught=None))
