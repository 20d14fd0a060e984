"""Training pairs at the paper's sizes. Configs add the labelled sets and the twins."""

_base_ = "test_800.py"

train_dataloader = dict(
    batch_size=8,  # In total, on any number of GPUs.
    num_workers=2,
    dataset=dict(
        type="PairDataset",
        labelled=dict(),
        twins=dict(),
        pipeline=[
            dict(
                type="RandomChoiceResize",
                scales=[(1333, side) for side in range(480, 801, 32)],
                keep_ratio=True,
                backend="pillow",
            ),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ],
    ),
)
