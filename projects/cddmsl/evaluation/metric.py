"""The MMEngine metric that scores each domain of a `DomainDataset`."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.dist import all_gather_object, broadcast_object_list, is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from cddmsl.common.errors import InputError
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.datasets.records import Kind
from cddmsl.evaluation.failures import Tested, find_failures
from cddmsl.evaluation.files import VERSION
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.matching import Truth, match
from cddmsl.evaluation.scores import CONFIDENCE, RESAMPLES, Scores, interval, score
from cddmsl.evaluation.storing import SCORES, Destination, DomainResult, store
from cddmsl.evaluation.tables import score_table


@METRICS.register_module()
class DomainMetric(BaseMetric):
    """Returns `<domain>/AP50` in percent, and `<domain>/AP` for domains under the COCO protocol.

    Args:
        out_dir: where to add to `metrics.json`, `matches.npz` and `failures.json` (see `store`); None writes nothing.
        resamples: bootstrap resamples of the images; 0 gives no intervals.
        seed: seeds those resamples.
        run: plain values that say what was tested, kept under `run` in each domain for `cddmsl report`.
    """

    default_prefix = ""  # The domain is the prefix. None would make MMEngine warn.

    def __init__(
        self, out_dir: str | None = None, resamples: int = RESAMPLES, seed: int = 0, run: Mapping | None = None
    ) -> None:
        super().__init__()
        for key, value in dict(resamples=resamples, seed=seed).items():
            if not isinstance(value, int) or value < 0:
                raise InputError(f"DomainMetric's `{key}` is {value!r}. Give a whole number, 0 or more.")
        self.resamples, self.seed = resamples, seed
        self.destination = None if out_dir is None else Destination(Path(out_dir), Path(out_dir, SCORES, "test"))
        self.stored_in: Path | None = None
        # Made plain now, so that a value that JSON cannot hold fails before the test and not after it.
        self.run = None if run is None else json.loads(json.dumps(dict(run), default=os.fspath, allow_nan=False))

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Match `pred_instances`, which are in original pixels with labels that index the experiment's classes."""
        for sample in data_samples:
            if "truth" not in sample:
                raise InputError("DomainMetric scores a DomainDataset. Set the data loader's `dataset.type` to that.")
            truth: Truth = sample["truth"]
            domain = self.dataset_meta["domains"][truth.domain]
            found = sample["pred_instances"]
            boxes, scores = (found[key].detach().float().cpu().numpy() for key in ("bboxes", "scores"))
            scored, labels = np.nonzero(found["labels"].cpu().numpy()[:, None] == np.array(domain["labels"]))
            matched = match(truth, boxes[scored], scores[scored], labels, PROTOCOLS[domain["protocol"]])
            height, width = map(int, sample["ori_shape"])
            self.results.append(Tested(sample.get("img_path", ""), (width, height), truth, matched))

    def evaluate(self, size: int) -> dict[str, float]:
        """Unlike the stock method, this needs no shared folder and no particular order of images among processes."""
        results = [image for part in all_gather_object(self.results) for image in part]
        self.results.clear()
        metrics = [self.compute_metrics(results) if is_main_process() else {}]
        broadcast_object_list(metrics)
        return metrics[0]

    def compute_metrics(self, results: list[Tested]) -> dict[str, float]:
        means: dict[str, float] = {}
        by_domain = {}
        for name, domain in self.dataset_meta["domains"].items():
            images = _in_order(name, domain["images"], results)
            objects = np.array([_count_objects(image.truth, len(domain["classes"])) for image in images], np.int32)
            outcomes = np.concatenate([image.matched.outcomes for image in images])
            classes = list(domain["classes"])
            matches = Matches(domain["protocol"], domain["split"], classes, domain["fingerprint"], objects, outcomes)
            scores = score(matches, self.resamples, self.seed)
            print_log("\n" + score_table(name, matches, scores), logger="current")
            means |= {f"{name}/{key}": float(samples[0]) for key, samples in scores.means.items()}
            if self.destination:
                entry = self._entry(domain, matches, scores)
                by_domain[name] = DomainResult(entry, matches, find_failures(images, classes))
        if self.destination:
            self.stored_in = store(self.destination, by_domain)
        return means

    def _entry(self, domain: Mapping[str, Any], matches: Matches, scores: Scores) -> dict[str, Any]:
        """The domain's part of metrics.json."""
        objects = dict(zip(matches.classes, matches.objects.sum(axis=0).tolist(), strict=True))
        return {
            **{key: float(samples[0]) for key, samples in scores.means.items()},
            "intervals": {key: interval(samples) for key, samples in scores.means.items()},
            "per_class": {
                label: {"AP50": float(samples[0]), "interval": interval(samples), "objects": objects[label]}
                for label, samples in scores.classes.items()
            },
            **{key: domain[key] for key in ("protocol", "path", "format", "split", "images")},
            "classes": list(scores.classes),
            "bootstrap": {"confidence": CONFIDENCE, "resamples": self.resamples, "seed": self.seed},
            **({} if self.run is None else {"run": self.run}),
            "version": VERSION,
        }


def _in_order(name: str, count: int, results: Sequence[Tested]) -> list[Tested]:
    # Samplers repeat images to give each process as many; keying by position counts each image once.
    by_position = {result.truth.image: result for result in results if result.truth.domain == name}
    if len(by_position) != count:
        raise InputError(
            f"Only {len(by_position)} of the {count} images of domain {name!r} were tested. Use "
            "DefaultSampler without `drop_last` or `num_batch_per_epoch`; the data set's `limit` tests fewer images."
        )
    return [by_position[position] for position in range(count)]


def _count_objects(truth: Truth, classes: int) -> np.ndarray:
    return np.bincount(truth.labels[truth.kinds == Kind.OBJECT], minlength=classes)
