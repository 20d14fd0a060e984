"""Testing a detector, and choosing the folder that its scores belong in."""

import hashlib
import os
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmengine import Config, dist
from torch import nn

from cddmsl.common.checkpoints import FINAL
from cddmsl.common.errors import InputError
from cddmsl.engine.work_folder import LOCK
from cddmsl.evaluation.metric import DomainMetric
from cddmsl.evaluation.results import START
from cddmsl.evaluation.storing import SCORES, Destination, make_room
from cddmsl.experiment.runner import DetectorRunner


class Scored(NamedTuple):
    """A test's scores by `<domain>/<measure>`, and the folder that they went into. Only the main process knows that."""

    scores: dict[str, float]
    folder: Path | None


class ScoringRunner(DetectorRunner):
    _load_from: Any  # MMEngine's name for the checkpoint.
    tested_checkpoint: Path | None = None  # None while only the starting point has been scored.

    def can_test(self) -> bool:
        """Whether any test domain is on the disk. The others are named and switched off."""
        if isinstance(self._test_loop, dict):
            domains = self._test_dataloader.dataset.domains
            for name, lines in self.settings.absent_domains.items():
                if domains.pop(name, None):
                    self.logger.warning(f"The test domain {name} is skipped. {' '.join(lines)}")
            return any(domains.values())
        return self._test_loop is not None

    def test(self) -> dict:
        if not (self._has_loaded or self._load_from):
            raise InputError("There is no checkpoint to test. Set load_from.")
        self._prepare_test()
        self.tested_checkpoint = Path(self._load_from)
        self._direct_scores(self._destination(self.tested_checkpoint), self._tested_run())
        with closing(self.progress):
            scores = super().test()
        self.logger.info(f"The scores are in {self.scored(scores).folder}.")
        dist.barrier()  # MMDetection's tools exit now, without `exit_together`.
        return scores

    def test_start(self) -> dict:
        """Score the detector that training would start from."""
        self._load_from = self._load_from or self.settings.from_burn_in
        self._prepare_test()
        if not self._has_loaded:
            self._init_model_weights()
        self.call_hook("before_run")
        scores = self.score_start(displace=False)
        self.call_hook("after_run")
        return scores

    def score_start(self, displace: bool = True) -> dict:
        """Score the present weights into the folder `start`, and leave the random numbers as they were."""
        weights, work_dir = self._load_from or self.settings.from_burn_in, self.settings.work_dir
        self.logger.info(f"Scoring the starting point: {weights or 'the detector before this training'}.")
        run = {"method": "Start", "labelled": [], "unlabelled": [], "trial": self.settings.trial}
        destination = Destination(work_dir / START, work_dir / SCORES / START, displace)
        self._direct_scores(destination, run | self._provenance(weights))
        with closing(self.progress), torch.random.fork_rng(devices=[]):  # A loader draws a seed from the generator.
            return self.test_loop.run()

    def adopt_final_weights(self) -> None:
        """After training, a test scores the weights as they were saved. Scores of other weights are set aside."""
        detector, work_dir = self.bare_model.detector, self.settings.work_dir
        detector.load_state_dict(detector.state_as_trained(self.bare_model.compute_type))
        self._has_loaded, self._load_from, self.loaded_meta = True, str(work_dir / FINAL), self.checkpoint_meta()
        if dist.is_main_process():
            make_room(work_dir, work_dir / SCORES / "earlier", self._tested_run())

    def scored(self, scores: dict[str, float]) -> Scored:
        """The last test's `scores`, with their folder."""
        return Scored(scores, next((metric.stored_in for metric in self._domain_metrics()), None))

    def _prepare_test(self) -> None:
        if not self.can_test():
            absent = [line for lines in self.settings.absent_domains.values() for line in lines]
            raise InputError(*absent or ["The config has no test domain. Add one with --test NAME=SET."])
        self.load_or_resume()

    def _destination(self, checkpoint: Path) -> Destination:
        """Beside the checkpoint, unless the user named a work folder or the checkpoint's folder is read-only."""
        work_dir, config_file = self.settings.work_dir, self.cfg.filename
        # MMDetection's tools do not record that `--work-dir` was given.
        named = not config_file or work_dir.resolve() != default_work_dir(Config.fromfile(config_file)).resolve()
        base = work_dir if named or not os.access(checkpoint.parent, os.W_OK) else checkpoint.parent
        spare = base / SCORES / checkpoint.stem
        is_final = (base / FINAL).resolve() == checkpoint.resolve()
        # The top of a training's folder is kept for the scores of its finished detector.
        is_free = named and not any((base / name).exists() for name in (FINAL, LOCK))
        return Destination(base if is_final or is_free else spare, spare)

    def _tested_run(self) -> dict[str, Any]:
        meta = self.loaded_meta
        # The checkpoint knows best how it was trained. A converted one does not, and is named after its file.
        run = meta.get("run") or {"method": Path(self._load_from).stem, "labelled": [], "unlabelled": []}
        return {**run, "trial": bool(meta.get("trial")), **self._provenance(self._load_from)}

    def _provenance(self, checkpoint: str | Path | None) -> dict[str, Any]:
        return {
            "config": str(self.cfg.filename or ""),
            "checkpoint": checkpoint and str(Path(checkpoint).absolute()),
            "weights": weights_digest(self.bare_model.detector),
        }

    def _direct_scores(self, destination: Destination, run: dict) -> None:
        """Tell the metric where its next scores go, and whose they are."""
        for metric in self._domain_metrics():
            metric.destination, metric.run = destination, run

    def _domain_metrics(self) -> list[DomainMetric]:
        return [metric for metric in self.test_evaluator.metrics if isinstance(metric, DomainMetric)]


def default_work_dir(cfg: Config) -> Path:
    return Path(cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename).stem))


def weights_digest(detector: nn.Module) -> str:
    """Tells checkpoints apart wherever they lie. Buffers count too, since the class embeddings are among them."""
    digest = hashlib.sha256()
    for tensor in detector.state_dict().values():
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]
