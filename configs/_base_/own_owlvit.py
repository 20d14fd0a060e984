"""CDDMSL+ on OWL-ViT, which teaches itself. Add the classes, the labelled sets, the taught ones and the tests."""

_base_ = ["models/owlvit_b32.py", "datasets/squares.py", "schedules/fine_tuning.py", "runtime.py"]

method = "CDDMSL+ on OWL-ViT"
teacher = dict(tiles=dict(most=5, mirror=True), score_thr=0.22)
default_hooks = dict(checkpoint=dict(interval=200, max_keep_ckpts=1))
