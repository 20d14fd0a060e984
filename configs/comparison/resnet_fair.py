"""CDDMSL+ without its unlabelled images. Its two stages are then alike, so it can take the shared burn-in."""

_base_ = "../cddmsl_plus_photo_art_weather.py"

method = "Fair baseline"
train_cfg = dict(burn_in_iters=2400)
train_dataloader = dict(dataset=dict(taught=None))
