"""Reading a config, and the values that follow from it."""

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict

from cddmsl.common import checkpoints
from cddmsl.common.errors import InputError
from cddmsl.common.mirroring import may_mirror
from cddmsl.common.paths import CONFIGS
from cddmsl.datasets import sets
from cddmsl.datasets.domains import split_domain
from cddmsl.datasets.pairs import switched_on
from cddmsl.experiment.config_keys import check_keys
from cddmsl.models.settings import class_names, detector_class, fit_input

_LARGEST_INPUT = 2048  # Attention grows with its fourth power. Tiles are the cheaper way to small objects.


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


def derive(cfg: Config) -> None:
    """Hand the model's classes and the stage lengths to the parts that need them, after every override."""
    check_keys(cfg)
    _refuse_unused(cfg)
    names = {"classes": list(class_names(cfg.model.get("classes"))), "aliases": cfg.model.get("aliases")}
    datasets = {part: cfg[key].dataset for part in ("train", "val", "test") if cfg.get(key := f"{part}_dataloader")}
    for part, dataset in datasets.items():
        dataset.update(names)
        if part != "train" and (cfg.model.get("tiles") or {}).get("most"):
            dataset.originals = True
    stored = checkpoints.peek(cfg.load_from).get("model", {}) if cfg.get("load_from") else {}
    cfg.model.update(
        detector_class(cfg.model).pretrained_settings({**stored, **cfg.model})
    )  # Testing needs no pretrained file.
    fit_input(cfg.model, datasets.values(), cfg.get("input_size"))
    if not may_mirror(names["classes"], cfg.model.get("mirror")):
        _remove_mirroring(cfg, datasets.values())
    if cfg.get("train_dataloader"):
        burn_in, total = cfg.train_cfg.get("burn_in_iters", 0), cfg.train_cfg.max_iters
        if not 0 <= burn_in <= total:
            raise InputError(f"train_cfg.burn_in_iters ({burn_in}) must lie between 0 and max_iters ({total}).")
        dataset = datasets["train"]
        dataset.joint_from = burn_in
        if not switched_on(cfg.model.get("objectives")):
            dataset.update(twins=None, unlabelled=None)
        if "taught" in dataset:
            dataset.taught = switched_on(dataset.taught) if burn_in < total else {}
        if "validation" in cfg:
            _derive_validation(cfg)
    if cfg.get("work_dir"):
        if isinstance(cfg.get("test_evaluator"), Mapping):
            cfg.test_evaluator.out_dir = cfg.work_dir
        if uses_own_mapper(cfg) and own_mapper(cfg).exists():
            cfg.model.v2l.checkpoint = str(own_mapper(cfg))


def _refuse_unused(cfg: Config) -> None:
    """Valid keys that this run would ignore. Who switches the objectives off with None expects their data to rest."""
    dataset, teacher = (cfg.get("train_dataloader") or {}).get("dataset", {}), cfg.get("teacher") or {}
    problems = []
    if not switched_on(cfg.model.get("objectives")) and (teacher or "objectives" not in cfg.model):
        problems += [
            f"train_dataloader.dataset.{key} is read only by model.objectives, and this config has none. "
            "For images that the teacher labels, use train_dataloader.dataset.taught."
            for key in ("twins", "unlabelled")
            if switched_on(dataset.get(key))
        ]
    if teacher.get("options") and not teacher.get("config"):
        problems.append("teacher.options changes the config that teacher.config names. Set that, or remove them.")
    pipeline = (cfg.get("test_dataloader") or {}).get("dataset", {}).get("pipeline", ())
    if cfg.get("input_size") is not None and all(step["type"] != "FitSquare" for step in pipeline):
        problems.append(
            "input_size is read only by OWL-ViT's FitSquare step. For this detector, set "
            "train_dataloader.dataset.pipeline.0.scales and test_dataloader.dataset.pipeline.1.scale."
        )
    if problems:
        raise InputError(*problems)


def _remove_mirroring(cfg: Config, datasets: Iterable[ConfigDict]) -> None:
    for dataset in datasets:
        dataset.pipeline = [step for step in dataset.pipeline if not step["type"].endswith("RandomFlip")]
    if (cfg.get("teacher") or {}).get("tiles"):
        cfg.teacher.tiles.mirror = False


def _derive_validation(cfg: Config) -> None:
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


def uses_teacher(cfg: Config) -> bool:
    return bool(cfg.get("teacher") and cfg.get("train_dataloader") and cfg.train_dataloader.dataset.get("taught"))


def trains_teacher(cfg: Config) -> bool:
    """Whether the teacher is another detector, which a job of its own trains first."""
    return uses_teacher(cfg) and bool(cfg.teacher.get("config")) and not cfg.teacher.get("checkpoint")


def teacher_folder(cfg: Config) -> Path:
    return Path(cfg.work_dir, "teacher_trial" if cfg.get("trial") else "teacher").absolute()


def teacher_job(cfg: Config) -> Config:
    """The config of the teacher's training: a burn-in on this run's labelled sets."""
    job = read_config(CONFIGS / cfg.teacher.config)
    for own, wanted, keys in (
        (job, cfg, ("launcher", "randomness", "resume_command", "log_level")),
        (job.model, cfg.model, ("classes", "aliases", "descriptions", "precision", "mirror")),
        (job.model.backbone, cfg.model.backbone, ("with_cp",)),
        (job.train_cfg, cfg.train_cfg, ("images_per_pass",)),
        (job.train_dataloader, cfg.train_dataloader, ("batch_size", "num_workers")),
        (job.train_dataloader.dataset, cfg.train_dataloader.dataset, ("labelled",)),
    ):
        for key in keys & wanted.keys():
            own[key] = wanted[key]
    job.merge_from_dict(cfg.teacher.get("options") or {})
    job.train_cfg.burn_in_iters = job.train_cfg.max_iters
    return job


def uses_mapper(cfg: Config) -> bool:
    return bool(cfg.model.get("v2l") and switched_on(cfg.model.get("objectives")))


def uses_own_mapper(cfg: Config) -> bool:
    """Whether the run takes the mapper that `cddmsl train-mapper` leaves in its work folder."""
    return uses_mapper(cfg) and not cfg.model.v2l.get("checkpoint")


def own_mapper(cfg: Config) -> Path:
    return Path(cfg.work_dir, "mapper_trial.pth" if cfg.get("trial") else "mapper.pth").absolute()
