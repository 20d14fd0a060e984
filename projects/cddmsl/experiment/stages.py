"""Whole jobs, as the commands run them."""

import copy
import gc
from pathlib import Path
from typing import NamedTuple

from mmdet.registry import MODELS, RUNNERS
from mmengine import Config, dist
from mmengine.registry import init_default_scope

from cddmsl.common import checkpoints
from cddmsl.common.checkpoints import BURN_IN, FINAL
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS
from cddmsl.engine import trial
from cddmsl.engine.work_folder import claim_folder, lock_folder
from cddmsl.evaluation.results import FILE_NAME, START, load_results
from cddmsl.evaluation.storing import numbered
from cddmsl.experiment import checks
from cddmsl.experiment.runner import CDDMSLRunner, detector_meta
from cddmsl.experiment.settings import derive, is_detector, read_config, teacher_folder, teacher_job, trains_teacher
from cddmsl.models.detectors.faster_rcnn.authors_weights import load_detector


class Scored(NamedTuple):
    """A test's scores by `<domain>/<measure>`, and the folder that they went into. Only the main process knows that."""

    scores: dict[str, float]
    folder: Path | None


def train(cfg: Config, as_trial: bool = False) -> Scored:
    """Train, and score the test domains that are present."""
    with lock_folder(cfg.work_dir):
        return _train(cfg, as_trial)


def _train(cfg: Config, as_trial: bool) -> Scored:
    whole = copy.deepcopy(cfg)
    if as_trial:
        trial.shorten(cfg)
    if not is_detector(cfg):
        RUNNERS.build(cfg).train()
        return Scored({}, None)
    derive(cfg)
    if trains_teacher(cfg):
        _train_teacher(cfg, teacher_job(whole))
    runner = RUNNERS.build(cfg)
    runner.train()
    derive(cfg)  # The run may have a mapper now.
    return Scored(runner.test(), runner.scores_folder()) if runner.can_test() else Scored({}, None)


def _train_teacher(cfg: Config, job: Config) -> None:
    """Only a resumed run uses an earlier teacher, since a new one may have other labels. It is set aside otherwise."""
    folder = teacher_folder(cfg)
    claim_folder(Path(cfg.work_dir), CDDMSLRunner.exports, cfg)
    if cfg.get("resume") and (folder / BURN_IN).exists():
        return
    if problems := checks.audit_config(cfg).problems:  # These should not wait for the teacher.
        raise InputError(*problems)
    weights = [
        *checkpoints.in_folder(folder),
        *(folder / name for name in (BURN_IN, FINAL) if (folder / name).exists()),
    ]
    if weights and not cfg.get("resume") and dist.is_main_process():
        if cfg.get("trial"):
            for file in weights:
                file.unlink()
        else:
            folder.rename(next(path for path in numbered(folder.with_name("teacher_earlier")) if not path.exists()))
    dist.barrier()
    job.merge_from_dict({"work_dir": str(folder), "resume": "auto", "score_start": False})
    if cfg.get("trial"):
        trial.shorten(job)
    runner = RUNNERS.build(job)
    runner.logger.info(f"First the teacher is trained, in {folder}.")
    runner.train()
    del runner
    gc.collect()  # A runner is full of cycles, and holds a model and its optimiser.


def test(cfg: Config, checkpoint: str | None) -> Scored:
    """Score a checkpoint, or without one the detector that training starts from."""
    cfg.load_from = checkpoint or cfg.get("load_from") or _recorded_start(Path(cfg.work_dir, START))
    derive(cfg)
    if checkpoint:
        runner = RUNNERS.build(cfg)
        return Scored(runner.test(), runner.scores_folder())
    if absent := [] if cfg.get("load_from") else checks.missing_encoder(cfg):
        raise InputError(*absent)
    detector_only = copy.deepcopy(cfg)
    detector_only.model.objectives = None  # They would ask for the mapper.
    runner = RUNNERS.build(detector_only)
    return Scored(runner.test_start(), runner.scores_folder())


def _recorded_start(folder: Path) -> str | None:
    """The weights that the work folder's run started from, if they were a checkpoint's."""
    return load_results([folder])[0].run.checkpoint if (folder / FILE_NAME).exists() else None


def convert(file: Path, classes: str | list[str], out: Path) -> None:
    """Save one of the authors' detectors as a checkpoint of this project."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    cfg = read_config(CONFIGS / "_base_" / "converted.py", {"model.classes": classes})
    derive(cfg)
    init_default_scope("mmdet")
    model = MODELS.build(cfg.model)
    load_detector(model.detector.backbone, model.detector.rpn_head, model.detector.roi_head, file)
    checkpoints.save(out, model.state_dict(), detector_meta(cfg, model.classes))
