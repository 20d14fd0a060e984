"""Scores the published OWL-ViT or DETR, used as transformers documents, on a config's test domains.

    python benchmarks/ready_made.py owlvit|detr CONFIG

The metric is this project's. DETR needs `timm`, and knows only COCO's classes.
"""

import argparse
import time

import torch
from mmdet.registry import DATASETS
from mmengine.registry import init_default_scope
from PIL import Image
from transformers import AutoModelForObjectDetection, AutoModelForZeroShotObjectDetection, AutoProcessor

from cddmsl.datasets.names import ClassList, readable
from cddmsl.engine.config import derive, read_config
from cddmsl.evaluation.metric import DomainMetric
from cddmsl.models.precision import autocast

NAMES = {"owlvit": "google/owlvit-base-patch32", "detr": "facebook/detr-resnet-50"}


def owlvit(classes, _):
    processor = AutoProcessor.from_pretrained(NAMES["owlvit"])
    model = AutoModelForZeroShotObjectDetection.from_pretrained(NAMES["owlvit"])
    queries = [[f"a photo of a {readable(name)}" for name in classes.names]]

    def detect(picture):
        outputs = model(**processor(text=queries, images=picture, return_tensors="pt"))
        return processor.post_process_grounded_object_detection(outputs, 0, [picture.size[::-1]])[0]

    return detect


def detr(classes, side):
    processor = AutoProcessor.from_pretrained(
        NAMES["detr"], size={"shortest_edge": side, "longest_edge": side * 5 // 3}
    )
    model = AutoModelForObjectDetection.from_pretrained(NAMES["detr"], use_pretrained_backbone=False)
    labels = (classes.index(name) for _, name in sorted(model.config.id2label.items()))
    labels = torch.tensor([-1 if label is None else label for label in labels])

    def detect(picture):
        outputs = model(**processor(images=picture, return_tensors="pt"))
        found = processor.post_process_object_detection(outputs, 0, [picture.size[::-1]])[0]
        return found | {"labels": labels[found["labels"]]}

    return detect


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=NAMES)
    parser.add_argument("config")
    parser.add_argument("--side", type=int, default=800, help="DETR's shorter side (default: its own 800)")
    parser.add_argument("--precision", default="fp32", help="default: fp32, as documented")
    parser.add_argument("--out", help="a folder for metrics.json")
    args = parser.parse_args()
    init_default_scope("mmdet")
    derive(cfg := read_config(args.config))
    settings = cfg.test_dataloader.dataset
    unresized = [{"type": "LoadImageFromFile"}, {"type": "PackDetInputs"}]
    dataset = DATASETS.build({**settings, "pipeline": unresized, "originals": True})
    detect = {"owlvit": owlvit, "detr": detr}[args.model](ClassList(settings.classes), args.side)
    metric = DomainMetric(args.out)
    metric.dataset_meta, start = dataset.metainfo, time.perf_counter()
    for index in range(len(dataset)):
        sample = dataset[index]["data_samples"]
        with autocast(args.precision, torch.device("cpu")):
            found = detect(Image.fromarray(sample.original[..., ::-1]))
        metric.process(None, [{"truth": sample.truth, "pred_instances": found | {"bboxes": found["boxes"]}}])
    seconds = (time.perf_counter() - start) / len(dataset)
    print(metric.evaluate(len(dataset)), f"{seconds:.2f} s an image")


if __name__ == "__main__":
    main()
