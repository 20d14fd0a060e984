"""Adaptive Teacher on the ImageNet detector. Its teacher is the result."""

_base_ = "imagenet_r50_c4.py"

method = "Adaptive MT"
model = dict(
    teacher_momentum=0.0004,
    objectives=dict(
        pseudo_labels=dict(type="PseudoLabels", weight=1.0, score_thr=0.8),
        domains=dict(type="DomainDiscriminator", weight=0.1),
    ),
)
