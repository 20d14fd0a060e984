"""What is checked before step one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mmdet.registry import MODELS
from mmengine import Config, dist
from mmengine.registry import init_default_scope

from cddmsl.captioning.captions import LABELS
from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.names import ClassList
from cddmsl.common.paths import data_path, data_root, missing_file
from cddmsl.common.terminal import command_line
from cddmsl.datasets import sets
from cddmsl.datasets.domains import DomainDataset, split_domain
from cddmsl.datasets.leaks import shared_images
from cddmsl.datasets.pairs import DOMAIN_KEYS, build_domains, switched_on
from cddmsl.datasets.sets import ImageSet
from cddmsl.datasets.taught import TaughtImages
from cddmsl.datasets.twins import Twins
from cddmsl.datasets.unlabelled import UnlabelledPairs
from cddmsl.experiment.settings import (
    derive,
    detector_class,
    is_detector,
    read_config,
    teacher_job,
    trains_teacher,
    uses_mapper,
    uses_own_mapper,
)
from cddmsl.teaching.hook import teacher_problems


def absent_domains(cfg: Config) -> dict[str, list[str]]:
    """For each test domain that is not on the disk, what is missing."""
    domains = switched_on(cfg.test_dataloader.dataset.domains) if cfg.get("test_dataloader") else {}
    return {name: lines for name, spec in domains.items() if (lines := sets.missing(split_domain(spec)[0]))}


def missing_encoder(cfg: Config) -> list[str]:
    pretrained = cfg.model.get("pretrained")
    missing = pretrained and detector_class(cfg.model).missing_weights(pretrained)
    return _missing_weights(cfg, pretrained, "encoder's initial weights") if missing else []


def missing_captions(cfg: Config) -> list[str]:
    captions = cfg.mapper.captions
    if captions.path == LABELS:
        return []
    return missing_file(data_path(captions.path), "mapper's captions", captions.get("source"))


def missing_for_training(cfg: Config) -> list[str]:
    dataset = cfg.train_dataloader.dataset
    lines = [line for spec in switched_on(dataset.labelled).values() for line in sets.missing(spec, "train")]
    lines += [line for domain in _unlabelled_domains(cfg) for line in domain.missing()]
    lines += missing_encoder(cfg) + _unmet_needs(cfg) + teacher_problems(cfg)
    if trains_teacher(cfg):
        lines += missing_encoder(teacher_job(cfg))
    if burn_in := cfg.get("from_burn_in"):
        lines += [] if cfg.get("resume") else missing_file(Path(burn_in), "weights for --from-burn-in")
    if embeddings := cfg.model.get("class_embeddings"):
        lines += _missing_weights(cfg, embeddings, "class embeddings")
    if uses_own_mapper(cfg):
        lines += missing_captions(cfg)
    elif uses_mapper(cfg):
        train_one = f"`{command_line('train-mapper', cfg.filename or 'CONFIG')}`"
        mend = f" Or train one with {train_one}, and set model.v2l.checkpoint to the result."
        lines += [line + mend for line in _missing_weights(cfg, cfg.model.v2l.checkpoint, "mapper's weights")]
    return lines


def require_training_files(cfg: Config) -> None:
    """One error for everything that is missing. Absent test domains are named in it, but never cause it."""
    lines = missing_for_training(cfg)
    validated = list(cfg.val_dataloader.dataset.domains) if cfg.get("val_dataloader") else []
    seen = dist.all_gather_object((uses_own_mapper(cfg), list(absent_domains(cfg)), validated))
    if any(other != seen[0] for other in seen):
        raise InputError("The machines see different data or work folders. Give them the same, or a shared one.")
    if lines:
        lines += [f"Only for testing on {name}: {line}" for name, own in absent_domains(cfg).items() for line in own]
        lines[-1] += f"\nThe data folder is {data_root()}. Set CDDMSL_DATA to use another; see data/README.md."
        raise InputError(*lines)


def _unmet_needs(cfg: Config) -> list[str]:
    """These would otherwise show only when burn-in is over."""
    dataset = cfg.train_dataloader.dataset
    unset = {
        key: f"train_dataloader.dataset.{key}" for key in ("twins", "unlabelled") if not switched_on(dataset.get(key))
    }
    unset |= {} if cfg.model.get("v2l") else {"v2l": "model.v2l"}
    return [
        f"The objective {name!r} needs {unset[need]}. Set it, or set model.objectives.{name} to None."
        for name, objective in switched_on(cfg.model.get("objectives")).items()
        for need in getattr(MODELS.get(objective.get("type", "")), "needs", ())
        if need in unset
    ]


def _unlabelled_domains(cfg: Config) -> list[Twins | UnlabelledPairs | TaughtImages]:
    twins, unlabelled, taught = build_domains(*map(cfg.train_dataloader.dataset.get, DOMAIN_KEYS))
    return [*twins.values(), *unlabelled.values(), *taught.values()]


def _missing_weights(cfg: Config, file: str, content: str) -> list[str]:
    return missing_file(data_path(file), content, cfg.get("weight_sources", {}).get(Path(file).name))


def leaks(training: Iterable[Path], test_sets: Mapping[str, ImageSet]) -> list[str]:
    testing = [record.image for test_set in test_sets.values() for record in test_set.records]
    return [
        f"{seen} is trained on, but it is the same picture as the test image {tested}. Remove one of them."
        for seen, tested in shared_images(training, testing)
    ]


@dataclass
class Audit:
    """Everything that a config reads, and all that is wrong with it. `images` are the unlabelled ones."""

    sets: dict[str, ImageSet] = field(default_factory=dict)
    images: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def audit(config_path: Path) -> Audit:
    cfg = read_config(config_path)
    if not is_detector(cfg):
        raise InputError(f"{config_path} trains no detector. Check its sets one by one: cddmsl check SET")
    derive(cfg)
    return audit_config(cfg)


def audit_config(cfg: Config) -> Audit:
    """The checks of training and testing, carried on past each problem."""
    init_default_scope("mmdet")
    found, dataset = Audit(), cfg.train_dataloader.dataset
    classes, labelled = ClassList(dataset.classes, dataset.aliases), switched_on(dataset.labelled)
    found.problems += missing_for_training(cfg)
    with collect_problems(found.problems):
        sets.load_training_sets(labelled, classes)
    for name, spec in labelled.items():
        with collect_problems(found.problems):
            found.sets[f"labelled {name}"] = sets.inspect_set(spec, "train", classes)
    pictures = [(record, image_set.exif) for image_set in found.sets.values() for record in image_set.records]
    for domain in _unlabelled_domains(cfg):
        if not domain.missing():
            with collect_problems(found.problems):
                domain.prepare(pictures)
            found.images += domain.images

    absent, test_sets = absent_domains(cfg), {}
    found.warnings += [f"The test domain {name} will be skipped: {' '.join(lines)}" for name, lines in absent.items()]
    testing = cfg.test_dataloader.dataset
    for name, spec in switched_on(testing.domains).items():
        if name not in absent:
            with collect_problems(found.problems):
                test_sets[f"test {name}"] = image_set = sets.inspect_set(split_domain(spec)[0], "test", classes)
                if image_set.problems:
                    raise InputError(*image_set.problems)
                DomainDataset({name: spec}, testing.pipeline, testing.classes, testing.aliases)
    found.sets |= test_sets
    with collect_problems(found.problems):
        found.problems += leaks([record.image for record, _ in pictures] + found.images, test_sets)
    found.problems = list(dict.fromkeys(found.problems))
    return found
