"""PASCAL VOC with twins in the look of Watercolor2k."""

_base_ = "voc_art.py"

train_dataloader = dict(
    dataset=dict(
        twins=dict(
            watercolor=dict(type="FolderTwins", path="dt_watercolor", source="`cddmsl stylize`: see docs/twins.md")
        )
    )
)
