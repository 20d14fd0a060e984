"""An ORACLE: it trains on Foggy Cityscapes with labels. Its Foggy score is an upper reference, not adaptation."""

_base_ = "cddmsl_city_foggy.py"

method = "Oracle"
model = dict(objectives=None)
train_dataloader = dict(dataset=dict(labelled=dict(foggy=dict(path="cityscapes/leftImg8bit_foggy/train", beta=0.02))))
