"""Testing at the paper's size. Configs add the domains."""

test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="DomainDataset",
        domains=dict(),
        pipeline=[
            dict(type="LoadImageFromFile"),
            # Pillow antialiases, as in the authors' code.
            dict(type="Resize", scale=(1333, 800), keep_ratio=True, backend="pillow"),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_evaluator = dict(type="DomainMetric")
test_cfg = dict(type="TestLoop")
