"""PASCAL VOC with twins in the look of Comic2k."""

_base_ = "voc_art.py"

train_dataloader = dict(
    dataset=dict(
        twins=dict(comic=dict(type="FolderTwins", path="dt_comic", source="`cddmsl stylize`: see docs/twins.md"))
    )
)
