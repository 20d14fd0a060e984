"""The paper's schedule: 10,000 steps of burn-in, then 20,000 joint ones."""

train_cfg = dict(type="StepLoop", burn_in_iters=10000, max_iters=30000)
optim_wrapper = dict(
    type="GuardedOptimWrapper",
    optimizer=dict(type="SGD", lr=0.002, momentum=0.9, weight_decay=1e-4),
    clip_each=5.0,
)
param_scheduler = dict(type="LinearDecayLR", warmup_iters=100, by_epoch=False)
auto_scale_lr = dict(enable=False, base_batch_size=8)
