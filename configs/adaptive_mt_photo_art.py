"""Adaptive MT with labelled photos and unlabelled paintings. The teacher moves faster, as the run is short."""

_base_ = "frcnn_photo.py"

method = "Adaptive MT"
model = dict(
    teacher_momentum=0.01,
    objectives=dict(pseudo_labels=dict(type="PseudoLabels"), domains=dict(type="DomainDiscriminator")),
)
train_dataloader = dict(
    dataset=dict(
        unlabelled=dict(paintings=dict(images=dict(path="paintings-unlabelled"), twins=dict(type="AugmentedTwins"))),
    )
)
