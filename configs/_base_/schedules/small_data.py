"""New heads learn fast on the frozen encoder. In the joint stage its convolutions follow, far more slowly."""

train_cfg = dict(type="StepLoop", burn_in_iters=2400, max_iters=3000)
optim_wrapper = dict(
    type="GuardedOptimWrapper",
    optimizer=dict(type="AdamW", lr=3e-4, weight_decay=0.01, fused=True),
    paramwise_cfg=dict(custom_keys={"detector.backbone": dict(lr_mult=0.02)}),
    clip_each=5.0,
)
param_scheduler = dict(type="LinearDecayLR", warmup_iters=50, hold=0.6, by_epoch=False)
auto_scale_lr = dict(enable=False, base_batch_size=2)
