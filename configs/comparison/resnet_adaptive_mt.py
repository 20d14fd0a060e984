"""Adaptive MT on CLIP's ResNet, so that it starts from the same burn-in as the others."""

_base_ = "resnet_source.py"

method = "Adaptive MT"
model = dict(
    teacher_momentum=0.01,
    objectives=dict(pseudo_labels=dict(type="PseudoLabels", score_thr=0.5), domains=dict(type="DomainDiscriminator")),
)
train_dataloader = dict(
    dataset=dict(
        unlabelled={
            name: dict(images=dict(path=f"{name}-unlabelled"), twins=dict(type="AugmentedTwins"))
            for name in ("paintings", "weather")
        },
    )
)
