"""PASCAL VOC with twins in the look of Clipart1k."""

_base_ = "voc_art.py"

train_dataloader = dict(
    dataset=dict(
        twins=dict(clipart=dict(type="FolderTwins", path="dt_clipart", source="`cddmsl stylize`: see docs/twins.md"))
    )
)
