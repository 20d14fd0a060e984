"""The detector with RegionCLIP's weights, from which the paper's CLIP systems start."""

_base_ = "clip_r50_c4.py"

method = "R-CLIP"  # The name in reports.
model = dict(pretrained="weights/regionclip_pretrained-cc_rn50.pth")
# For the message when a file is missing.
weight_sources = {
    "regionclip_pretrained-cc_rn50.pth": "RegionCLIP's model zoo, https://github.com/microsoft/RegionCLIP",
    "transformers_pretrained_RegionCLIP.pt": "the paper's authors, https://github.com/sinamalakouti/CDDMSL",
}
