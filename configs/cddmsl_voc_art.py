"""Three unlabelled domains at once. Each step draws one twin for each image."""

_base_ = "cddmsl_voc_clipart.py"

train_dataloader = dict(
    dataset=dict(
        twins=dict(
            watercolor=dict(type="FolderTwins", path="dt_watercolor", source="`cddmsl stylize`: see docs/twins.md"),
            comic=dict(type="FolderTwins", path="dt_comic", source="`cddmsl stylize`: see docs/twins.md"),
        )
    )
)
