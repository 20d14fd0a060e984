"""OWL-ViT for your own data. Add the classes, the labelled sets, the twins and the test domains."""

_base_ = ["models/owlvit_b32.py", "datasets/squares.py", "schedules/fine_tuning.py", "runtime.py"]

method = "OWL-ViT"
# After burn-in, half of the labelled images are shown in the look of an unlabelled one.
train_dataloader = dict(dataset=dict(twin_share=0.5))
default_hooks = dict(checkpoint=dict(interval=200, max_keep_ckpts=1))
