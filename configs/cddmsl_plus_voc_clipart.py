"""CDDMSL+ with labelled VOC and unlabelled Clipart1k, taught by OWL-ViT. Unmeasured: it has run on tiny models only."""

_base_ = [
    "_base_/models/regionclip_r50_c4.py",
    "_base_/datasets/voc_art.py",
    "_base_/schedules/paper_30k.py",
    "_base_/runtime.py",
]

method = "CDDMSL+"
model = dict(classes="voc")
teacher = dict(config="_base_/owlvit_teacher.py", tiles=dict(most=5, mirror=True), score_thr=0.3)
train_dataloader = dict(dataset=dict(taught=dict(clipart=dict(path="clipart", split="train"))))
