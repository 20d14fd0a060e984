"""Scores DETR-R50 as published and as transformers documents it, on a config's test domains, with our metric.

    python benchmarks/detr.py CONFIG

It knows only COCO's classes. For OWL-ViT as published: `cddmsl test CONFIG --cfg-options model.tiles.most=0`.
"""

import sys
import time

import torch
from mmdet.registry import DATASETS
from mmengine.registry import init_default_scope
from PIL import Image
from transformers import DetrForObjectDetection, DetrImageProcessor

from cddmsl.common.names import ClassList
from cddmsl.evaluation.metric import DomainMetric
from cddmsl.experiment.settings import read_config, resolve_config

NAME = "facebook/detr-resnet-50"


def load() -> tuple[DetrImageProcessor, DetrForObjectDetection]:
    model = DetrForObjectDetection.from_pretrained(NAME)
    return DetrImageProcessor.from_pretrained(NAME), model.to(memory_format=torch.channels_last)


@torch.no_grad()
def main(config: str) -> None:
    init_default_scope("mmdet")
    cfg = resolve_config(read_config(config)).config
    settings = cfg.test_dataloader.dataset
    unresized = [{"type": "LoadImageFromFile"}, {"type": "PackDetInputs"}]
    dataset = DATASETS.build({**settings, "pipeline": unresized, "originals": True})
    processor, model = load()
    indices = (ClassList(settings.classes).index(name) for _, name in sorted(model.config.id2label.items()))
    labels = torch.tensor([-1 if index is None else index for index in indices])

    metric = DomainMetric()
    metric.dataset_meta, start = dataset.metainfo, time.perf_counter()
    for index in range(len(dataset)):
        sample = dataset[index]["data_samples"]
        picture = Image.fromarray(sample.original[..., ::-1])
        outputs = model(**processor(images=picture, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0, [picture.size[::-1]])
        found |= {"bboxes": found["boxes"], "labels": labels[found["labels"]]}
        metric.process(None, [sample.to_dict() | {"pred_instances": found}])
    seconds = (time.perf_counter() - start) / len(dataset)
    print(metric.evaluate(len(dataset)), f"{seconds:.2f} s an image")


if __name__ == "__main__":
    main(sys.argv[1])
