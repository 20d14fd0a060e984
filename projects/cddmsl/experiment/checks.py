"""What is checked before step one, and by `cddmsl check CONFIG`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mmdet.registry import MODELS
from mmengine import dist
from mmengine.registry import init_default_scope

from cddmsl.captioning.captions import LABELS
from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.paths import data_path, data_root_advice, missing_file
from cddmsl.common.terminal import command_line
from cddmsl.datasets import sets
from cddmsl.datasets.domains import DomainDataset, split_domain
from cddmsl.datasets.leaks import leak_problems
from cddmsl.datasets.pairs import DOMAIN_KEYS, build_domains, switched_on
from cddmsl.datasets.sets import ImageSet
from cddmsl.datasets.taught import TAUGHT_SHARE
from cddmsl.experiment.scoring import ScoringRunner
from cddmsl.experiment.settings import Settings, is_detector, read_config, resolve_config
from cddmsl.models.settings import detector_class


def check_run(runner: ScoringRunner) -> None:
    """One error names all that is missing. Then the runner's data sets are built, and searched for test images."""
    settings, cfg = runner.settings, runner.cfg
    validated = list(cfg.val_dataloader.dataset.domains) if cfg.get("val_dataloader") else []
    own_view = (settings.own_mapper and settings.own_mapper.exists(), list(settings.absent_domains), validated)
    if any(view != own_view for view in dist.all_gather_object(own_view)):
        raise InputError("The machines see different data or work folders. Give them the same, or a shared one.")
    if lines := missing_for_training(settings):
        # Absent test domains are named too, but never stop a run.
        lines += [
            f"Only for testing on {name}: {line}" for name, own in settings.absent_domains.items() for line in own
        ]
        lines[-1] += data_root_advice()
        raise InputError(*lines)

    training = runner.train_dataloader.dataset.images
    held_out = list(runner.test_dataloader.dataset.sets.values()) if runner.can_test() else []
    held_out += runner.val_dataloader.dataset.sets.values() if validated else []
    if problems := _leaks(training, held_out):
        raise InputError(*problems)
    for name in switched_on(cfg.get("validation")):
        if name not in validated:
            runner.logger.warning(f"validation.{name} is skipped: it is absent, or no labelled set has that name.")


def missing_for_training(settings: Settings) -> list[str]:
    model = settings.config.model
    lines = [line for spec in settings.labelled.values() for line in sets.missing(spec, "train")]
    lines += [line for domain in _unlabelled_domains(settings) for line in domain.missing()]
    lines += missing_encoder(settings) + _unmet_needs(settings) + _teacher_problems(settings)
    if settings.from_burn_in and not settings.resume:
        lines += missing_file(settings.from_burn_in, "weights for --from-burn-in")
    if model.get("class_embeddings"):
        lines += _missing_weights(settings, model.class_embeddings, "class embeddings")
    if settings.own_mapper:
        lines += [] if settings.own_mapper.exists() else missing_captions(settings)
    elif model.get("v2l") and switched_on(model.get("objectives")):
        train_one = command_line("train-mapper", settings.config.filename or "CONFIG")
        mend = f" Or train one with `{train_one}`, and set model.v2l.checkpoint to the result."
        lines += [line + mend for line in _missing_weights(settings, model.v2l.checkpoint, "mapper's weights")]
    return lines


def missing_encoder(settings: Settings) -> list[str]:
    model = settings.config.model
    missing = model.get("pretrained") and detector_class(model).missing_weights(model.pretrained)
    return _missing_weights(settings, model.pretrained, "encoder's initial weights") if missing else []


def missing_captions(settings: Settings) -> list[str]:
    if "mapper" not in settings.config:
        return ["The config names no model.v2l.checkpoint, and has no `mapper` section to train one. Add either."]
    captions = settings.config.mapper.captions
    if captions.path == LABELS:
        return []
    return missing_file(data_path(captions.path), "mapper's captions", captions.get("source"))


def _missing_weights(settings: Settings, file: str, content: str) -> list[str]:
    return missing_file(data_path(file), content, settings.config.get("weight_sources", {}).get(Path(file).name))


def _unmet_needs(settings: Settings) -> list[str]:
    """These would otherwise show only when burn-in is over."""
    model, dataset = settings.config.model, settings.config.train_dataloader.dataset
    unset = {
        key: f"train_dataloader.dataset.{key}" for key in ("twins", "unlabelled") if not switched_on(dataset.get(key))
    }
    unset |= {} if model.get("v2l") else {"v2l": "model.v2l"}
    return [
        f"The objective {name!r} needs {unset[need]}. Set it, or set model.objectives.{name} to None."
        for name, objective in switched_on(model.get("objectives")).items()
        for need in MODELS.get(objective["type"]).needs
        if need in unset
    ]


def _teacher_problems(settings: Settings) -> list[str]:
    if not settings.teacher:
        return []
    dataset, problems = settings.config.train_dataloader.dataset, []
    if not 0 < (share := dataset.get("taught_share", TAUGHT_SHARE)) <= 1:
        problems.append(f"train_dataloader.dataset.taught_share is {share}. Give a number above 0, up to 1.")
    if any(spec["type"] == "FolderTwins" for spec in switched_on(dataset.get("twins")).values()):
        problems.append("The objectives need twins of taught images too, which FolderTwins lack. Use StyledTwins.")
    if settings.teacher_job:
        problems += missing_encoder(settings.teacher_job)
    elif settings.teacher.checkpoint:
        problems += missing_file(settings.teacher.checkpoint, "teacher's weights")
    return problems


def _unlabelled_domains(settings: Settings) -> list:
    kinds = build_domains(*map(settings.config.train_dataloader.dataset.get, DOMAIN_KEYS))
    return [domain for domains in kinds for domain in domains.values()]


def _leaks(training: Iterable[Path], test_sets: Iterable[ImageSet]) -> list[str]:
    return leak_problems(training, [record.image for test_set in test_sets for record in test_set.records])


@dataclass
class Audit:
    """Everything that a config reads, and all that is wrong with it. `images` are the unlabelled ones."""

    sets: dict[str, ImageSet] = field(default_factory=dict)
    images: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def audit(config_path: Path) -> Audit:
    """The checks of training and testing, carried on past each problem."""
    if not is_detector(cfg := read_config(config_path)):
        raise InputError(f"{config_path} trains no detector. Check its sets one by one: cddmsl check SET")
    init_default_scope("mmdet")
    settings = resolve_config(cfg)
    found, labelled = Audit(problems=missing_for_training(settings)), {}
    with collect_problems(found.problems):
        labelled = sets.load_training_sets(settings.labelled, settings.classes)
    for name, spec in settings.labelled.items():
        with collect_problems(found.problems):  # Of a faulty set, whatever can be read is checked further.
            found.sets[f"labelled {name}"] = labelled.get(name) or sets.inspect_set(spec, "train", settings.classes)
    pictures = [(record, image_set.exif) for image_set in found.sets.values() for record in image_set.records]
    for domain in _unlabelled_domains(settings):
        if not domain.missing():
            with collect_problems(found.problems):
                domain.prepare(pictures)
            found.images += domain.images

    test_sets, testing = {}, settings.config.test_dataloader.dataset
    for name, spec in switched_on(testing.domains).items():
        if lines := settings.absent_domains.get(name):
            found.warnings.append(f"The test domain {name} will be skipped: {' '.join(lines)}")
            continue
        with collect_problems(found.problems):
            test_sets[f"test {name}"] = image_set = sets.inspect_set(split_domain(spec)[0], "test", settings.classes)
            if image_set.problems:
                raise InputError(*image_set.problems)
            DomainDataset({name: spec}, testing.pipeline, testing.classes, testing.aliases)
    found.sets |= test_sets
    with collect_problems(found.problems):
        found.problems += _leaks([record.image for record, _ in pictures] + found.images, test_sets.values())
    return found
