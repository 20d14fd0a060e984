"""The paper's model: the detector, the frozen mapper, and the three terms of the joint stage."""

_base_ = "clip_r50_c4.py"

method = "CDDMSL"  # The name in reports.
model = dict(
    pretrained="weights/regionclip_pretrained-cc_rn50.pth",
    # With checkpoint=None, `cddmsl train` first trains a mapper as the config's `mapper` section says.
    v2l=dict(type="V2LNeck", checkpoint="weights/transformers_pretrained_RegionCLIP.pt"),
    regions_per_image=16,
    objectives=dict(
        contrastive=dict(type="ContrastiveHead", image_weight=1.0, region_weight=1.0, temperature=1.0, symmetric=True),
        distillation=dict(type="Distillation", weight=1.0),
    ),
)
# For the message when a file is missing.
weight_sources = {
    "regionclip_pretrained-cc_rn50.pth": "RegionCLIP's model zoo, https://github.com/microsoft/RegionCLIP",
    "transformers_pretrained_RegionCLIP.pt": "the paper's authors, https://github.com/sinamalakouti/CDDMSL",
}
