"""Both contrastive terms without distillation (Table 4b)."""

_base_ = "cddmsl_voc_clipart.py"

method = "L_img + L_inst"
model = dict(objectives=dict(distillation=None))
