"""CDDMSL+ on OWL-ViT, with labelled photos and unlabelled paintings and bad weather. Sized for two CPU cores."""

_base_ = "owlvit_photo.py"

method = "CDDMSL+ on OWL-ViT"
train_dataloader = dict(dataset=dict(taught=_base_.benchmark.unlabelled))
