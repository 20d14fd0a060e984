"""A mapper that two CPU cores train in minutes, from sentences made of the detection labels."""

_base_ = "paper.py"

mapper = dict(
    captions=dict(_delete_=True, path="labels"),
    model=dict(image_tokens=8, prefix_tokens=8, layers=4),
    train_dataloader=dict(batch_size=16),
    train_cfg=dict(max_iters=400),
    optim_wrapper=dict(clip_each=1.0, optimizer=dict(lr=3e-4)),
    param_scheduler=dict(warmup_iters=20),
)
