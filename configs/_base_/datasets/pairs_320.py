"""Pairs and tests at a size for CPUs. A loader worker would only take a core from the model."""

_base_ = "pairs_800.py"

train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    dataset=dict(
        pipeline=[
            dict(
                type="RandomChoiceResize",
                scales=[(side * 8 // 5, side) for side in (256, 288, 320, 352)],
                keep_ratio=True,
                backend="pillow",
            ),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ]
    ),
)
test_dataloader = dict(
    num_workers=0,
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(512, 320), keep_ratio=True, backend="pillow"),
            dict(type="PackDetInputs"),
        ]
    ),
)
