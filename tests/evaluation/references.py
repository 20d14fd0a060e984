"""Scenes, and their AP according to pycocotools, to MMDetection's `eval_map` and to this project."""

from typing import NamedTuple

import numpy as np
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.datasets.records import Kind
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.matching import Truth, match
from cddmsl.evaluation.precision import average_precisions


class Scene(NamedTuple):
    boxes: np.ndarray
    labels: np.ndarray
    kinds: np.ndarray
    found_boxes: np.ndarray
    found_scores: np.ndarray
    found_labels: np.ndarray


def scene(truth, found):
    """From rows (x1, y1, x2, y2, label, kind) and rows (x1, y1, x2, y2, label, score)."""
    truth, found = np.array(truth, float).reshape(-1, 6), np.array(found, np.float32).reshape(-1, 6)
    labels, kinds = truth[:, 4].astype(int), truth[:, 5].astype(np.uint8)
    return Scene(truth[:, :4], labels, kinds, found[:, :4], found[:, 5], found[:, 4].astype(int))


def jittered(records, classes, seed=0, noise=0.12):
    """Scenes in which each box is missed, found or found twice, loosely and at times under a wrong label."""
    generator = np.random.default_rng(seed)
    # No two scores are equal, since `eval_map` leaves the order of ties open.
    scores = iter(generator.permutation(2 * sum(len(record.boxes) for record in records)) / 2**16)
    scenes = []
    for record in records:
        source = np.repeat(np.arange(len(record.boxes)), generator.integers(3, size=len(record.boxes)))
        boxes = record.boxes[source]
        boxes = boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) * generator.uniform(-2, 2, boxes.shape) * noise
        wrong = generator.random(len(source)) < 0.15
        labels = np.where(wrong, generator.integers(classes, size=len(source)), record.labels[source])
        found_scores = np.array([next(scores) for _ in source], np.float32)
        scenes.append(Scene(record.boxes, record.labels, record.kinds, boxes.astype(np.float32), found_scores, labels))
    return scenes


def matched(scenes, classes, protocol):
    outcomes = [match(Truth("set", n, *one[:3]), *one[3:], PROTOCOLS[protocol])[0] for n, one in enumerate(scenes)]
    objects = np.stack([np.bincount(one.labels[one.kinds == Kind.OBJECT], minlength=classes) for one in scenes])
    return Matches(protocol, "val", [f"class {k}" for k in range(classes)], "", objects, np.concatenate(outcomes))


def our_ap(scenes, classes, protocol):
    """(classes, thresholds), NaN for a class without objects; the references below give the same layout."""
    return average_precisions(matched(scenes, classes, protocol), np.ones((1, len(scenes)), np.uint8))[0]


def pycocotools_ap(scenes, classes, max_detections=100):
    def as_coco(rows):
        coco = COCO()
        coco.dataset = dict(
            images=[dict(id=n) for n in range(len(scenes))],
            categories=[dict(id=k) for k in range(classes)],
            annotations=[
                dict(id=number, image_id=n, category_id=label, bbox=[x, y, x2 - x, y2 - y], area=1, **more)
                for number, (n, (x, y, x2, y2), label, more) in enumerate(rows, 1)
            ],
        )
        coco.createIndex()
        return coco

    truth, found = [], []
    for n, one in enumerate(scenes):
        for box, label, kind in zip(*(column.tolist() for column in one[:3]), strict=True):
            truth.append((n, box, label, dict(iscrowd=int(kind == Kind.CROWD))))
        for box, score, label in zip(*(column.tolist() for column in one[3:]), strict=True):
            found.append((n, box, label, dict(score=score)))
    evaluation = COCOeval(as_coco(truth), as_coco(found), "bbox")
    evaluation.params.areaRng, evaluation.params.maxDets = [[0, 1e10]], [max_detections]
    evaluation.evaluate()
    evaluation.accumulate()
    result = evaluation.eval["precision"][:, :, :, 0, 0].mean(axis=1).T
    return np.where(result < 0, np.nan, result)


def eval_map_ap(scenes, classes, protocol, legacy=False):
    """With `legacy`, boxes are handed over as MMDetection's VOC boxes, whose far corner is the last pixel inside."""
    shift = np.float32([0, 0, 1, 1]) * legacy
    found, annotations = [], []
    for one in scenes:
        rows = np.column_stack([one.found_boxes - shift, one.found_scores])
        found.append([rows[one.found_labels == k] for k in range(classes)])
        boxes, counts = one.boxes - shift, one.kinds == Kind.OBJECT
        ignored = dict(bboxes_ignore=boxes[~counts], labels_ignore=one.labels[~counts])
        annotations.append(dict(bboxes=boxes[counts], labels=one.labels[counts], **ignored))
    mode = {"voc11": "11points", "voc_area": "area"}[protocol]
    _, rows = eval_map(found, annotations, eval_mode=mode, use_legacy_coordinate=legacy, logger="silent", nproc=1)
    return np.array([[row["ap"] if row["num_gts"] else np.nan] for row in rows])
