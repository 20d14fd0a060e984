"""The image-level term alone (Table 4b)."""

_base_ = "cddmsl_photo_art.py"

method = "L_img"
model = dict(objectives=dict(contrastive=dict(region_weight=0), distillation=None))
