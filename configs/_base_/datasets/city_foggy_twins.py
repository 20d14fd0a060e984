"""Cityscapes with its foggy twins."""

_base_ = "city_foggy.py"

train_dataloader = dict(
    dataset=dict(
        twins=dict(
            foggy=dict(
                type="FolderTwins",
                path="cityscapes/leftImg8bit_foggy/train",
                suffix="_foggy_beta_0.02",
                source="https://www.cityscapes-dataset.com",
            )
        )
    )
)
