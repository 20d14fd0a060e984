"""ClipCap's transformer mapper and its recipe: ten passes over COCO's captions. It needs a GPU."""

mapper = dict(
    captions=dict(path="coco/annotations/captions_train2017.json", source="https://cocodataset.org/#download"),
    model=dict(type="ClipCap", image_tokens=40, prefix_tokens=40, layers=8, language_model="openai-community/gpt2"),
    train_dataloader=dict(batch_size=40),
    train_cfg=dict(type="StepLoop", max_iters=148000),
    optim_wrapper=dict(type="GuardedOptimWrapper", optimizer=dict(type="AdamW", lr=2e-5, weight_decay=0, fused=True)),
    param_scheduler=dict(type="LinearDecayLR", warmup_iters=5000, by_epoch=False),
)
