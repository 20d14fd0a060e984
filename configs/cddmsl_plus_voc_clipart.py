"""CDDMSL+ with labelled VOC and unlabelled Clipart1k, taught by OWL-ViT. Unmeasured: it has run on tiny models only."""

_base_ = "cddmsl_voc_clipart.py"

method = "CDDMSL+"
model = dict(objectives=None)
teacher = dict(config="_base_/owlvit_teacher.py", tiles=dict(most=5, mirror=True), score_thr=0.3)
train_dataloader = dict(dataset=dict(taught=dict(clipart=dict(path="clipart", split="train"))))
