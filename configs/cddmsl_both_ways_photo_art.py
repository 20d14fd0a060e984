"""Paintings in the look of photos give further pairs, for the contrastive terms alone."""

_base_ = "cddmsl_photo_art.py"

method = "CDDMSL (both directions)"
train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(
            paintings=dict(
                images=dict(path="paintings-unlabelled"),
                twins=dict(type="StyledTwins", path="voc/ImageSets/Main/train.txt"),
            )
        )
    )
)
