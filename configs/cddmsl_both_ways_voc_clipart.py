"""Clipart pictures turned into photos give further pairs, for the contrastive terms alone."""

_base_ = "cddmsl_voc_clipart.py"

method = "CDDMSL (both directions)"
train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(
            clipart=dict(
                images=dict(path="clipart", split="train"),
                twins=dict(type="FolderTwins", path="dt_clipart_to_voc", source="`cddmsl stylize`: see docs/twins.md"),
            )
        )
    )
)
