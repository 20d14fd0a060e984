"""The paper's model: the contrastive terms on a frozen mapper's descriptions, and distillation."""

_base_ = "dva_r50_c4.py"

method = "CDDMSL"
model = dict(
    # With checkpoint=None, `cddmsl train` first trains a mapper as the config's `mapper` section says.
    v2l=dict(type="V2LNeck", checkpoint="weights/transformers_pretrained_RegionCLIP.pt"),
    objectives=dict(distillation=dict(type="Distillation", weight=1.0)),
)
