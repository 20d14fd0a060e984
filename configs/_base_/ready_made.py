"""OWL-ViT as published, for `cddmsl predict --classes`."""

_base_ = ["models/owlvit_b32.py", "datasets/squares.py", "runtime.py"]

train_dataloader = None
score_thr = 0.1  # Its scores run lower than a trained detector's.
