"""The paper's detector for your own data, with the small-data recipe. Add the classes, the sets and the twins."""

_base_ = [
    "models/cddmsl_r50_small_data.py",
    "mappers/small.py",
    "datasets/pairs_320.py",
    "schedules/small_data.py",
    "runtime.py",
]

default_hooks = dict(checkpoint=dict(interval=200, max_keep_ckpts=2))
