"""The stages of an experiment in their order, for this project's commands and MMDetection's tools alike."""

import gc
from collections.abc import Callable
from pathlib import Path

import torch
from mmdet.registry import MODELS
from mmengine import Config, dist
from mmengine.registry import RUNNERS, init_default_scope  # MMDetection's train.py looks in this registry.
from torch import nn

from cddmsl.captioning.training import train_mapper
from cddmsl.common import checkpoints
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS, first_free
from cddmsl.engine import trial
from cddmsl.engine.runner import NestedRunner
from cddmsl.engine.work_folder import lock_folder
from cddmsl.evaluation.files import METRICS
from cddmsl.evaluation.results import START, load_results
from cddmsl.experiment import checks
from cddmsl.experiment.config_keys import check_keys
from cddmsl.experiment.hooks import StartScoreHook
from cddmsl.experiment.runner import DetectorRunner, detector_meta
from cddmsl.experiment.scoring import Scored, ScoringRunner
from cddmsl.experiment.settings import Settings, is_detector, read_config, resolve_config
from cddmsl.models.detectors.faster_rcnn.authors_weights import load_detector

Report = Callable[[ScoringRunner, Scored], None]


@RUNNERS.register_module()
class CDDMSLRunner(ScoringRunner):
    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> "CDDMSLRunner":
        return cls.from_settings(resolve_config(cfg if isinstance(cfg, Config) else Config(cfg)))

    def train(self, report: Report | None = None) -> nn.Module:
        """The whole experiment. MMDetection's train.py gives no `report`, and so ends after training."""
        settings = self.settings
        with lock_folder(settings.work_dir):
            checks.check_run(self)
            self.claim_work_folder()
            with torch.random.fork_rng(devices=[]):
                if settings.own_mapper and not settings.own_mapper.exists():
                    self._train_mapper(settings.own_mapper)
                if settings.teacher_job:
                    self._train_teacher(settings.teacher_job)
            if settings.score_start and not self.to_resume and self.can_test():
                self.register_hook(StartScoreHook())
            model = super().train()
            self.adopt_final_weights()
            if report:
                report(self, self.scored(self.test()) if self.can_test() else Scored({}, None))
        return model

    def _train_mapper(self, out: Path) -> None:
        reuse = not self.settings.trial
        train_mapper(self.cfg, self.bare_model, self.train_dataloader.dataset.sets, out, resume=reuse, cached=reuse)

    def _train_teacher(self, job: Settings) -> None:
        """Only a resumed run keeps an earlier teacher, since a new one may have other labels."""
        if self.settings.resume and (job.work_dir / checkpoints.BURN_IN).exists():
            return
        # An earlier trial's teacher is replaced, and any other is set aside.
        if not self.settings.resume and dist.is_main_process() and (earlier := list(job.work_dir.glob("*.pth"))):
            if job.trial:
                for file in earlier:
                    file.unlink()
            else:
                job.work_dir.rename(first_free(job.work_dir.with_name("teacher_earlier")))
        dist.barrier()
        self.logger.info(f"First the teacher is trained, in {job.work_dir}.")
        runner = _TeacherRunner.from_settings(job)
        if (job.labelled, job.classes.names) == (self.settings.labelled, self.settings.classes.names):
            runner._train_dataloader.dataset.sets = self.train_dataloader.dataset.sets
        runner.train()
        del runner
        gc.collect()  # A runner is full of cycles, and holds a model and its optimiser.


class _TeacherRunner(NestedRunner, DetectorRunner):
    pass


def train(cfg: Config, report: Report) -> None:
    """Train a detector or a CycleGAN. The lock comes first, so that a refused run writes not even its log."""
    with lock_folder(cfg.work_dir):
        if is_detector(cfg):
            CDDMSLRunner.from_cfg(cfg).train(report)
            return
        check_keys(cfg)
        if cfg.get("trial"):
            trial.shorten(cfg)
        RUNNERS.build(cfg).train()


def test(cfg: Config, checkpoint: str | None, report: Report) -> None:
    """Score a checkpoint, or without one the detector that training starts from."""
    cfg.load_from = checkpoint or cfg.get("load_from") or _recorded_start(Path(cfg.work_dir, START))
    if not checkpoint and "objectives" in cfg.model:
        cfg.model.objectives = None  # They would ask for the mapper.
        cfg.train_dataloader.dataset.update(twins=None, unlabelled=None)
    settings = resolve_config(cfg)
    if absent := [] if cfg.load_from else checks.missing_encoder(settings):
        raise InputError(*absent)
    runner = CDDMSLRunner.from_settings(settings)
    report(runner, runner.scored(runner.test() if checkpoint else runner.test_start()))


def _recorded_start(folder: Path) -> str | None:
    """The weights that the work folder's run started from, if they were a checkpoint's."""
    return load_results([folder])[0].run.checkpoint if (folder / METRICS).exists() else None


def convert(file: Path, classes: str | list[str], out: Path) -> None:
    """Save one of the authors' detectors as a checkpoint of this project."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    cfg = resolve_config(read_config(CONFIGS / "_base_" / "converted.py", {"model.classes": classes})).config
    init_default_scope("mmdet")
    model = MODELS.build(cfg.model)
    load_detector(model.detector.backbone, model.detector.rpn_head, model.detector.roi_head, file)
    checkpoints.save(out, model.state_dict(), detector_meta(cfg, model.classes))
