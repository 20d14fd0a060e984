"""CDDMSL+ on the ResNet, taught by OWL-ViT. Add the classes, the labelled sets, the taught ones and the tests."""

_base_ = ["models/clip_r50_small_data.py", "datasets/pairs_320.py", "schedules/small_data.py", "runtime.py"]

method = "CDDMSL+"
# On so little data a trained encoder gains nothing, and a frozen one takes less than half of the time.
model = dict(backbone=dict(frozen_stages=4), tiles=dict(most=4))
teacher = dict(config="_base_/owlvit_teacher.py", tiles=dict(most=5, mirror=True), score_thr=0.3)
train_cfg = dict(burn_in_iters=800)
default_hooks = dict(checkpoint=dict(interval=200, max_keep_ckpts=2))
