"""Whole jobs, as the commands run them."""

import copy
from pathlib import Path

from mmdet.registry import MODELS, RUNNERS
from mmengine import Config
from mmengine.registry import init_default_scope

from cddmsl.engine import checkpoints, preflight, trial
from cddmsl.engine.config import derive, is_detector, read_config, teacher_folder, trains_teacher
from cddmsl.engine.detection import CDDMSLRunner, detector_meta
from cddmsl.engine.exports import BURN_IN
from cddmsl.engine.folder import claim_folder
from cddmsl.errors import InputError
from cddmsl.evaluation.report.results import FILE_NAME, START, load_results
from cddmsl.paths import CONFIGS
from cddmsl.weights.authors import load_detector


def train(cfg: Config) -> dict[str, float]:
    """Train, and score the test domains that are present."""
    if not is_detector(cfg):
        RUNNERS.build(cfg).train()
        return {}
    derive(cfg)
    if trains_teacher(cfg):
        _train_teacher(cfg)
    runner = RUNNERS.build(cfg)
    runner.train()
    derive(cfg)  # The run may have a mapper now.
    return runner.test() if runner.can_test() else {}


def _train_teacher(cfg: Config) -> None:
    """The teacher learns from the run's labelled sets. What would stop the run itself is said first."""
    if (teacher_folder(cfg) / BURN_IN).exists():
        return
    if problems := preflight.audit_config(cfg).problems:
        raise InputError(*problems)
    claim_folder(Path(cfg.work_dir), CDDMSLRunner.exports, cfg)
    job = read_config(CONFIGS / cfg.teacher.config, cfg.teacher.get("options"))
    for own, wanted, keys in (
        (job, cfg, ("launcher", "randomness", "resume_command", "log_level")),
        (job.model, cfg.model, ("classes", "aliases", "descriptions", "precision")),
        (job.train_dataloader, cfg.train_dataloader, ("batch_size", "num_workers")),
        (job.train_dataloader.dataset, cfg.train_dataloader.dataset, ("labelled",)),
    ):
        for key in keys & wanted.keys():
            own[key] = wanted[key]
    job.train_cfg.burn_in_iters = job.train_cfg.max_iters
    job.merge_from_dict({"work_dir": str(teacher_folder(cfg)), "resume": "auto", "score_start": False})
    if cfg.get("trial"):
        trial.shorten(job)
    runner = RUNNERS.build(job)
    runner.logger.info(f"First the teacher is trained, in {job.work_dir}.")
    runner.train()


def test(cfg: Config, checkpoint: str | None) -> dict[str, float]:
    """Score a checkpoint, or without one the detector that training starts from."""
    cfg.load_from = checkpoint or cfg.get("load_from") or _recorded_start(Path(cfg.work_dir, START))
    derive(cfg)
    if checkpoint:
        return RUNNERS.build(cfg).test()
    if absent := [] if cfg.get("load_from") else preflight.missing_encoder(cfg):
        raise InputError(*absent)
    detector_only = copy.deepcopy(cfg)
    detector_only.model.objectives = None  # They would ask for the mapper.
    return RUNNERS.build(detector_only).test_start()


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
