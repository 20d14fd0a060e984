"""The photo-to-art benchmark with twins from a CycleGAN."""

_base_ = "cddmsl_photo_art.py"

method = "CDDMSL (CycleGAN twins)"
train_dataloader = dict(
    dataset=dict(
        twins=dict(
            paintings=dict(type="FolderTwins", path="dt_paintings", source="`cddmsl stylize`: see docs/twins.md")
        )
    )
)
