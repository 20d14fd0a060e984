"""RegionCLIP trained on the labelled domain alone. The paper gives this baseline a batch of 12."""

_base_ = "cddmsl_city_foggy.py"

method = "R-CLIP"
model = dict(objectives=None)
train_dataloader = dict(batch_size=12)
