"""Direct visual alignment: the contrastive terms on the visual embeddings."""

_base_ = "regionclip_r50_c4.py"

method = "DVA"
model = dict(
    regions_per_image=16,
    objectives=dict(
        contrastive=dict(type="ContrastiveHead", image_weight=1.0, region_weight=1.0, temperature=1.0, symmetric=True),
    ),
)
