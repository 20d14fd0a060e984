"""Test runs without a model. Run as a script, it is one process of a distributed test."""

import json
import sys

import numpy as np
import torch
from mmengine.evaluator import Evaluator
from mmengine.model import BaseModel
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from cddmsl.datasets.domains import DomainDataset
from cddmsl.engine.launch import exit_together
from cddmsl.evaluation.metric import DomainMetric

CLASSES = ("bus", "car", "person")
PIPELINE = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(48, 48), keep_ratio=True),
    dict(type="PackDetInputs"),
]


def dataset(domains, classes=CLASSES, pipeline=PIPELINE, **options):
    init_default_scope("mmdet")
    return DomainDataset(domains, pipeline, classes, **options)


def instances(boxes, scores, labels):
    boxes = torch.tensor(np.array(boxes, np.float32)).reshape(-1, 4)
    return InstanceData(bboxes=boxes, scores=torch.tensor(scores).float(), labels=torch.tensor(labels).long())


def finder(pictures, classes=CLASSES, only=None):
    """A detector that finds the boxes drawn on `pictures`, or those of the classes in `only`, exactly."""

    def detect(sample):
        (picture,) = (picture for picture in pictures if picture.stem in sample.img_path)
        boxes = [box for box in picture.boxes if box.name in (only or classes)]
        return instances([box[1:5] for box in boxes], [0.9] * len(boxes), [classes.index(box.name) for box in boxes])

    return detect


def sloppy(sample):
    """Loose boxes under any label, with few distinct scores, so that the order of the images would matter."""
    generator = np.random.default_rng(sample.img_id)
    boxes = np.repeat(sample.truth.boxes, 4, axis=0)
    boxes = boxes + generator.uniform(-6, 6, boxes.shape)
    return instances(boxes, generator.integers(1, 4, len(boxes)) / 4, generator.integers(3, size=len(boxes)))


def evaluate(test_set, detect, out_dir=None, **options):
    evaluator = Evaluator(DomainMetric(out_dir and str(out_dir), **{"resamples": 50, **options}))
    evaluator.dataset_meta = test_set.metainfo
    for index in range(len(test_set)):
        sample = test_set[index]["data_samples"]
        sample.pred_instances = detect(sample)
        evaluator.process([sample])
    return evaluator.evaluate(len(test_set))


class SloppyModel(BaseModel):
    def forward(self, inputs, data_samples, mode):
        for sample in data_samples:
            sample.pred_instances = sloppy(sample)
        return data_samples


def stock_test_loop(domains, work_dir, batch_size=1):
    data = dict(type="DomainDataset", domains=domains, pipeline=PIPELINE, classes=CLASSES)
    return Runner(
        SloppyModel(),
        work_dir,
        test_dataloader=dict(dataset=data, batch_size=batch_size, sampler=dict(type="DefaultSampler", shuffle=False)),
        test_evaluator=dict(type="DomainMetric", out_dir=work_dir),
        test_cfg=dict(type="TestLoop"),
        default_scope="mmdet",
    ).test()


if __name__ == "__main__":
    domains, work_dir, store, rank = sys.argv[1:]
    torch.distributed.init_process_group("gloo", init_method=f"file://{store}", rank=int(rank), world_size=2)
    print(json.dumps(stock_test_loop(json.loads(domains), work_dir, batch_size=2)))
    exit_together()
