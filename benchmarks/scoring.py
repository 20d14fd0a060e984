"""Time DomainMetric against MMDetection's CocoMetric on the same generated detections, and at a tenth of the size.

Both are driven as MMEngine's test loop drives them, one image at a time. Exits with 1 if their scores differ.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from mmdet.evaluation import CocoMetric
from mmdet.structures import DetDataSample
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.logging import MMLogger
from mmengine.structures import InstanceData

from cddmsl.evaluation.matching import Truth
from cddmsl.evaluation.metric import DomainMetric

# Like road scenes: many objects, and most of them in one class.
CLASS_SHARES = np.array([0.6, 0.2, 0.06, 0.05, 0.04, 0.03, 0.01, 0.01])
CLASSES = [f"class {label}" for label in range(len(CLASS_SHARES))]
OBJECTS, DETECTIONS = 18, 100


def generate(images: int) -> list[DetDataSample]:
    """Half of the detections lie near an object and score higher the closer they are; the others lie anywhere."""
    generator = np.random.default_rng(0)

    def anywhere(count: int) -> tuple[np.ndarray, np.ndarray]:
        corners = generator.uniform(0, [1080, 520], (count, 2))
        boxes = np.hstack([corners, corners + generator.uniform(15, 200, (count, 2))])
        return boxes, generator.choice(len(CLASSES), count, p=CLASS_SHARES)

    samples = []
    for image in range(images):
        (boxes, labels), (found, found_labels) = anywhere(OBJECTS), anywhere(DETECTIONS)
        near = generator.integers(OBJECTS, size=DETECTIONS // 2)
        error = generator.uniform(0.01, 0.45, len(near))
        sides = np.tile(boxes[near, 2:] - boxes[near, :2], 2)
        found[: len(near)] = boxes[near] + sides * error[:, None] * generator.uniform(-1, 1, sides.shape)
        found_labels[: len(near)] = labels[near]
        scores = generator.uniform(0.05, 0.5, DETECTIONS)
        scores[: len(near)] += 0.5 - error
        truth = Truth("set", image, boxes, labels, np.zeros(OBJECTS, np.uint8))
        sample = DetDataSample(metainfo=dict(img_id=image, ori_shape=(720, 1280), truth=truth))
        sample.pred_instances = InstanceData(
            bboxes=torch.tensor(found).float(), scores=torch.tensor(scores).float(), labels=torch.tensor(found_labels)
        )
        samples.append(sample)
    return samples


def domain_metric(samples: list[DetDataSample], folder: Path) -> BaseMetric:
    metric = DomainMetric(out_dir=str(folder))
    domain = dict(path="", format="", split="generated", images=len(samples), fingerprint="", protocol="coco")
    metric.dataset_meta = dict(domains=dict(set=dict(domain, classes=CLASSES, labels=list(range(len(CLASSES))))))
    return metric


def coco_metric(samples: list[DetDataSample], folder: Path) -> BaseMetric:
    annotations: list[dict] = []
    for sample in samples:
        for (x, y, x2, y2), label in zip(sample.truth.boxes.tolist(), sample.truth.labels.tolist(), strict=True):
            box = dict(bbox=[x, y, x2 - x, y2 - y], area=(x2 - x) * (y2 - y), iscrowd=0)
            annotations.append(dict(box, id=len(annotations) + 1, image_id=sample.img_id, category_id=label))
    images = [dict(id=sample.img_id) for sample in samples]
    categories = [dict(id=label, name=name) for label, name in enumerate(CLASSES)]
    (folder / "truth.json").write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    metric = CocoMetric(ann_file=str(folder / "truth.json"))
    metric.dataset_meta = dict(classes=CLASSES)
    return metric


def measure(metric: BaseMetric, samples: list[DetDataSample]) -> tuple[dict[str, float], float, float]:
    """The scores, and the wall and CPU seconds that they took."""
    evaluator = Evaluator(metric)
    wall, cpu = time.perf_counter(), time.process_time()
    for sample in samples:
        evaluator.process([sample])
    scores = evaluator.evaluate(len(samples))
    return scores, time.perf_counter() - wall, time.process_time() - cpu


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--no-reference", action="store_true", help="leave out CocoMetric, which takes minutes")
    args = parser.parse_args()
    MMLogger.get_instance("benchmark", log_level="ERROR")
    samples = generate(args.images)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in (samples[: len(samples) // 10], samples):
            ours, wall, cpu = measure(domain_metric(part, folder), part)
            tracemalloc.start()  # In a pass of its own, since tracing slows Python down.
            measure(domain_metric(part, folder), part)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"DomainMetric, {len(part)} images: {wall:.2f} s wall, {cpu:.2f} s CPU, {peak / 1e6:.0f} MB peak")
        if args.no_reference:
            return 0
        with contextlib.redirect_stdout(io.StringIO()):
            stock, stock_wall, stock_cpu = measure(coco_metric(samples, folder), samples)
    print(f"CocoMetric, {len(samples)} images: {stock_wall:.2f} s wall, {stock_cpu:.2f} s CPU")
    print(f"Speed-up: {stock_wall / wall:.1f}x wall, {stock_cpu / cpu:.1f}x CPU")
    pairs = [(ours["set/AP50"], 100 * stock["coco/bbox_mAP_50"]), (ours["set/AP"], 100 * stock["coco/bbox_mAP"])]
    print("AP50 and AP, ours / CocoMetric's:", ", ".join(f"{a:.3f} / {b:.1f}" for a, b in pairs))
    return int(any(abs(a - b) > 0.0501 for a, b in pairs))  # CocoMetric rounds to a tenth of a point.


if __name__ == "__main__":
    raise SystemExit(main())
