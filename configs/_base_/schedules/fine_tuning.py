"""For a detector that works already. Its class embeddings move fastest, in case their names say little."""

train_cfg = dict(type="StepLoop", burn_in_iters=400, max_iters=800)
optim_wrapper = dict(
    type="GuardedOptimWrapper",
    optimizer=dict(type="AdamW", lr=7e-6, weight_decay=0.0, fused=True),
    paramwise_cfg=dict(custom_keys={"detector.queries": dict(lr_mult=100), "objectives": dict(lr_mult=40)}),
    clip_grad=dict(max_norm=10.0),
)
param_scheduler = dict(type="LinearDecayLR", warmup_iters=20, hold=0.5, by_epoch=False)
auto_scale_lr = dict(enable=False, base_batch_size=2)
