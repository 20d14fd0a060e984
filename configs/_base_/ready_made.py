"""OWL-ViT as published, for `cddmsl predict --classes`."""

_base_ = ["models/owlvit_b32.py", "datasets/squares.py", "runtime.py"]

model = dict(tiles=dict(most=4, mirror=False))  # A name such as "left arrow" may not survive a mirror.
train_dataloader = None
score_thr = 0.1  # Its scores run lower than a trained detector's.
