"""The config of `cddmsl demo`, which draws the scenes and fills in their paths."""

_base_ = "own_resnet.py"

model = dict(
    classes=["car", "house", "tree", "person"],
    train_cfg=dict(rcnn=dict(sampler=dict(num=16))),
    test_cfg=dict(rpn=dict(max_per_img=24)),
    tiles=dict(most=0),
)
teacher = dict(options=dict(train_cfg=dict(max_iters=50)), tiles=dict(most=0))
train_cfg = dict(burn_in_iters=80, max_iters=320)
train_dataloader = dict(
    dataset=dict(
        labelled=dict(clear=dict(path=None)),
        pipeline=[dict(type="RandomFlip", prob=0.5), dict(type="PackDetInputs")],
    )
)
test_dataloader = dict(
    dataset=dict(
        domains=dict(clear=dict(path=None), hazy=dict(path=None), dusk=dict(path=None)),
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(320, 224), keep_ratio=True, backend="pillow"),
            dict(type="PackDetInputs"),
        ],
    )
)
default_hooks = dict(logger=dict(interval=20), checkpoint=dict(interval=80, max_keep_ckpts=1))
log_processor = dict(window_size=20)
score_start = False
resume = True
