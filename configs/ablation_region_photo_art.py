"""The region-level term alone (Table 4b)."""

_base_ = "cddmsl_photo_art.py"

method = "L_inst"
model = dict(objectives=dict(contrastive=dict(image_weight=0), distillation=None))
