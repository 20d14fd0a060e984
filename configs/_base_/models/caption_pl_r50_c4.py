"""Caption pseudo-labels: an image's caption is the target for its twin."""

_base_ = "regionclip_r50_c4.py"

method = "Caption-PL"
model = dict(
    # With checkpoint=None, `cddmsl train` first trains a mapper as the config's `mapper` section says.
    v2l=dict(type="V2LNeck", checkpoint="weights/transformers_pretrained_RegionCLIP.pt"),
    regions_per_image=16,
    objectives=dict(captions=dict(type="CaptionPseudoLabels")),
)
