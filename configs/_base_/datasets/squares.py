"""Squares for a vision transformer. Training shrinks and enlarges objects, since tests and tiles show both."""

_base_ = "pairs_800.py"

input_size = None  # The side in pixels. None is the pretrained model's own.
train_dataloader = dict(
    batch_size=2,
    num_workers=0,  # On a CPU, a worker would only take a core from the model.
    dataset=dict(
        mosaic=dict(grids=[1, 1, 1, 2, 2, 3]),
        pipeline=[
            dict(type="MinIoURandomCrop", min_ious=[], min_crop_size=0.5),
            dict(type="RandomFlip", prob=0.5),
            # An enlarged tile is blurred, which a shrunk photo never is.
            dict(
                type="RandomApply",
                prob=0.5,
                transforms=dict(type="RandomResize", scale=[(256, 256), (512, 512)], backend="pillow"),
            ),
            dict(type="FitSquare"),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_dataloader = dict(
    num_workers=0,
    dataset=dict(pipeline=[dict(type="LoadImageFromFile"), dict(type="FitSquare"), dict(type="PackDetInputs")]),
)
