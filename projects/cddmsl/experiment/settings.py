"""From a config file to the settings of an experiment, which are resolved once and then never change."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine import Config

from cddmsl.common import checkpoints
from cddmsl.common.errors import InputError
from cddmsl.common.mirroring import may_mirror
from cddmsl.common.names import ClassList
from cddmsl.common.paths import CONFIGS
from cddmsl.datasets import sets
from cddmsl.datasets.domains import split_domain
from cddmsl.datasets.pairs import DOMAIN_KEYS, switched_on
from cddmsl.engine import trial
from cddmsl.experiment.config_keys import check_keys, refuse_unused
from cddmsl.models.settings import class_names, detector_class, fit_input
from cddmsl.teaching.settings import TeacherSettings


@dataclass(frozen=True)
class Settings:
    """Attributes:
    given: The config as the user gave it.
    config: The same with every derived value, from which MMEngine builds the model, the data and the hooks.
    labelled: The specs of the labelled sets, by name.
    unlabelled: The names of the unlabelled domains that training uses.
    absent_domains: For each test domain that is not on the disk, what is missing.
    own_mapper: Where the run keeps its mapper, if the config names none.
    """

    given: Config
    config: Config
    method: str
    work_dir: Path
    trial: bool
    resume: bool
    score_start: bool
    from_burn_in: Path | None
    classes: ClassList
    labelled: Mapping[str, Mapping]
    unlabelled: tuple[str, ...]
    absent_domains: Mapping[str, list[str]]
    own_mapper: Path | None
    teacher: TeacherSettings | None

    @cached_property
    def teacher_job(self) -> "Settings | None":
        """The training of a teacher that is another detector. It is resolved late, since a test does without it."""
        if not (self.teacher and self.teacher.work_dir):
            return None
        job = teacher_config(self.given)
        job.merge_from_dict({"work_dir": str(self.teacher.work_dir), "resume": "auto", "score_start": False})
        return resolve_config(job)


def read_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(dict(options or {}))
    except Exception as error:  # A config is a program, and can raise anything.
        raise InputError(f"The config {path} cannot be read: {error}") from error
    if "model" not in cfg:
        raise InputError(f"{path} has no `model`. Inherit one of the configs in configs/ with `_base_`.")
    return cfg


def is_detector(cfg: Config) -> bool:
    return cfg.get("runner_type") == "CDDMSLRunner"


def resolve_config(given: Config) -> Settings:
    """Check the keys of a detector's config, and derive all that follows from them. `given` stays as it is."""
    check_keys(given)
    refuse_unused(given)
    cfg = copy.deepcopy(given)
    classes = ClassList(class_names(cfg.model.get("classes")), cfg.model.get("aliases"))
    work_dir, is_trial = Path(cfg.get("work_dir") or ""), bool(cfg.get("trial"))
    if is_trial:
        taught = switched_on(cfg.train_dataloader.dataset.get("taught"))
        trial.shorten(cfg, "The teacher's training and labelling come on top." if taught else "")
    _resolve_inputs(cfg, classes)
    training = _resolve_training(cfg) if cfg.get("train_dataloader") else {}
    if "validation" in cfg and training:
        _resolve_validation(cfg)

    own_mapper = None
    if cfg.model.get("v2l") and switched_on(cfg.model.get("objectives")):
        path = (work_dir / ("mapper_trial.pth" if is_trial else "mapper.pth")).absolute()
        if cfg.model.v2l.get("checkpoint") in (None, str(path)):
            own_mapper, cfg.model.v2l.checkpoint = path, str(path)

    domains = switched_on(cfg.test_dataloader.dataset.domains) if cfg.get("test_dataloader") else {}
    missing = {name: sets.missing(split_domain(spec)[0]) for name, spec in domains.items()}
    return Settings(
        given=given,
        config=cfg,
        method=cfg.get("method") or Path(cfg.filename or "run").stem,
        work_dir=work_dir,
        trial=is_trial,
        resume=bool(cfg.get("resume")),
        score_start=cfg.get("score_start", True),
        from_burn_in=Path(cfg.from_burn_in) if cfg.get("from_burn_in") else None,
        classes=classes,
        labelled=switched_on(training.get("labelled")),
        unlabelled=tuple({name: None for key in DOMAIN_KEYS for name in switched_on(training.get(key))}),
        absent_domains={name: lines for name, lines in missing.items() if lines},
        own_mapper=own_mapper,
        teacher=TeacherSettings.of(cfg) if training.get("taught") else None,
    )


def _resolve_inputs(cfg: Config, classes: ClassList) -> None:
    """Fit the data sets to the model: its classes, its input format, its tiles, and whether it may be mirrored."""
    stored = checkpoints.peek(cfg.load_from).get("model", {}) if cfg.get("load_from") else {}
    # A checkpoint stores these settings, so that testing needs no pretrained file.
    cfg.model.update(detector_class(cfg.model).pretrained_settings({**stored, **cfg.model}))
    datasets = {part: cfg[key].dataset for part in ("train", "val", "test") if cfg.get(key := f"{part}_dataloader")}
    fit_input(cfg.model, datasets.values(), cfg.get("input_size"))
    for part, dataset in datasets.items():
        dataset.update(classes=list(classes.names), aliases=cfg.model.get("aliases"))
        if part != "train" and (cfg.model.get("tiles") or {}).get("most"):
            dataset.originals = True
        if not may_mirror(classes.names, cfg.model.get("mirror")):
            dataset.pipeline = [step for step in dataset.pipeline if not step["type"].endswith("RandomFlip")]


def _resolve_training(cfg: Config) -> Mapping:
    """Tell the training set when the joint stage begins, and take from it what no stage reads. Returns its config."""
    burn_in, total = cfg.train_cfg.get("burn_in_iters", 0), cfg.train_cfg.max_iters
    if not 0 <= burn_in <= total:
        raise InputError(f"train_cfg.burn_in_iters ({burn_in}) must lie between 0 and max_iters ({total}).")
    dataset = cfg.train_dataloader.dataset
    dataset.joint_from = burn_in
    if not switched_on(cfg.model.get("objectives")):
        dataset.update(twins=None, unlabelled=None)
    if "taught" in dataset:
        dataset.taught = switched_on(dataset.taught) if burn_in < total else {}
    return dataset


def _resolve_validation(cfg: Config) -> None:
    """Only the held-out part of a labelled set validates, so no target domain can choose the best checkpoint."""
    labelled = switched_on(cfg.train_dataloader.dataset.labelled)
    held_out = {name: spec for name, spec in switched_on(cfg.validation).items() if name in labelled}
    present = {name: spec for name, spec in held_out.items() if not sets.missing(split_domain(spec)[0])}
    cfg.val_dataloader = cfg.val_evaluator = cfg.val_cfg = None
    if present:
        cfg.val_dataloader = copy.deepcopy(cfg.test_dataloader)
        cfg.val_dataloader.dataset.domains = present
        # A SIGTERM would kill workers, and with them the run before it has saved.
        cfg.val_dataloader.update(num_workers=0, persistent_workers=False)
        cfg.val_evaluator, cfg.val_cfg = dict(type="DomainMetric", resamples=0), dict(type="ValLoop")


def teacher_config(student: Config) -> Config:
    """The config that `teacher.config` names, as a burn-in on the student's labelled sets."""
    job = read_config(CONFIGS / student.teacher.config)
    for own, wanted, keys in (
        (job, student, ("launcher", "randomness", "resume_command", "log_level", "trial")),
        (job.model, student.model, ("classes", "aliases", "descriptions", "precision", "mirror")),
        (job.model.get("backbone", {}), student.model.get("backbone", {}), ("with_cp",)),
        (job.train_cfg, student.train_cfg, ("images_per_pass",)),
        (job.train_dataloader, student.train_dataloader, ("batch_size", "num_workers")),
        (job.train_dataloader.dataset, student.train_dataloader.dataset, ("labelled",)),
    ):
        for key in keys & wanted.keys():
            own[key] = wanted[key]
    job.merge_from_dict(student.teacher.get("options") or {})
    job.train_cfg.burn_in_iters = job.train_cfg.max_iters
    return job
