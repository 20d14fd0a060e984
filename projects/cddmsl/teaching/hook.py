"""Which teacher a run has, whether its settings are sound, and when it labels."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from mmengine import Config, dist
from mmengine.hooks import Hook

from cddmsl.common import checkpoints
from cddmsl.common.checkpoints import BURN_IN
from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.names import ClassList
from cddmsl.common.paths import data_path, missing_file
from cddmsl.common.tensors import listed
from cddmsl.datasets.pairs import switched_on
from cddmsl.datasets.records import Record
from cddmsl.datasets.taught import TAUGHT_SHARE
from cddmsl.experiment.settings import teacher_folder, trains_teacher
from cddmsl.models.tiles import Tiles
from cddmsl.teaching.labelling import FAINTEST, Teacher, as_record, look_at_all

if TYPE_CHECKING:
    from cddmsl.experiment.runner import CDDMSLRunner


def other_teacher(cfg: Config) -> Path | None:
    """The teacher's checkpoint, unless the run's own detector teaches."""
    if trains_teacher(cfg):
        return teacher_folder(cfg) / BURN_IN
    return data_path(cfg.teacher.checkpoint) if cfg.teacher.get("checkpoint") else None


def teacher_problems(cfg: Config) -> list[str]:
    dataset, settings = cfg.train_dataloader.dataset, cfg.get("teacher")
    if not dataset.get("taught"):
        return []
    if not (settings and {"tiles", "score_thr"} <= settings.keys()):
        return ["train_dataloader.dataset.taught needs a `teacher` with `tiles` and `score_thr`. See docs/plus.md."]
    problems: list[str] = []
    with collect_problems(problems):
        Tiles(**settings.tiles)
    if not 0 < (share := dataset.get("taught_share", TAUGHT_SHARE)) <= 1:
        problems.append(f"train_dataloader.dataset.taught_share is {share}. Give a number above 0, up to 1.")
    if not FAINTEST <= settings.score_thr <= 1:
        problems.append(f"teacher.score_thr is {settings.score_thr}. Give a score from {FAINTEST} to 1.")
    if any(spec["type"] == "FolderTwins" for spec in switched_on(dataset.get("twins")).values()):
        problems.append("The objectives need twins of taught images too, which FolderTwins lack. Use StyledTwins.")
    if settings.get("checkpoint"):
        problems += missing_file(data_path(settings.checkpoint), "teacher's weights")
    elif not (settings.get("config") or cfg.train_cfg.get("burn_in_iters")):
        problems.append(
            "The teacher is the detector after burn-in. Give train_cfg.burn_in_iters, or teacher.checkpoint."
        )
    return problems


class TeacherHook(Hook):
    """Gives the training set its `taught` images when the joint stage begins or resumes, as `cfg.teacher` says."""

    priority = "HIGHEST"  # Before the hooks that start their clocks.

    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg

    def before_train(self, runner: "CDDMSLRunner") -> None:
        """What is wrong with another detector as the teacher should not wait for the end of burn-in."""
        if not (checkpoint := other_teacher(self.cfg)):
            return
        if not checkpoint.exists():
            raise InputError(
                f"{checkpoint}: is missing. `cddmsl train` trains this teacher. Or set teacher.checkpoint."
            )
        classes = runner.bare_model.class_list
        known = set(classes.match(checkpoints.load_detector(checkpoint)["meta"]["dataset_meta"]["classes"]))
        if unknown := [name for label, name in enumerate(classes.names) if label not in known]:
            raise InputError(
                f"The teacher {checkpoint} does not detect {listed(unknown)}, and would teach them as background. "
                "Give one that does, or add its names for them to model.aliases."
            )

    def before_train_epoch(self, runner: "CDDMSLRunner") -> None:
        loop, dataset, classes = runner.train_loop, runner.train_dataloader.dataset, runner.bare_model.class_list
        if runner.iter < loop.burn_in_iters:
            return
        dist.barrier()  # The main process has written burn_in.pth.
        settings, checkpoint = self.cfg.teacher, other_teacher(self.cfg) or _own_burn_in(self.cfg)
        teacher = Teacher(checkpoint, settings.tiles, runner.bare_model.precision)
        labels = dict(zip(teacher.predictor.classes, classes.match(teacher.predictor.classes), strict=True))
        # More images than the stage draws would be labelled for nothing.
        draws = int(np.ceil((loop.max_iters - loop.burn_in_iters) * loop.sampler.total * dataset.taught_share))
        for name, domain in dataset.taught.items():
            places = np.linspace(0, len(domain.images) - 1, min(draws, len(domain.images))).round()
            images = [domain.images[int(place)] for place in places]
            runner.logger.info(f"The teacher, {checkpoint}, labels {len(images):,} images of {name}.")
            seen = look_at_all(teacher, images, domain.exif)
            records = [as_record(*own, labels, settings.score_thr) for own in zip(images, seen, strict=True)]
            domain.teach(records)
            if domain.records:
                runner.logger.info(f"It is sure of objects in {len(domain.records):,}: {_census(records, classes)}.")
            else:
                runner.logger.warning(
                    "It is sure of no object, so none of them is trained on. Lower teacher.score_thr."
                )


def _own_burn_in(cfg: Config) -> Path:
    if not (file := Path(cfg.get("from_burn_in") or Path(cfg.work_dir, BURN_IN))).exists():
        raise InputError(f"{file}: is missing, and it is the teacher. Name the run's {BURN_IN} with --from-burn-in.")
    return file


def _census(records: Iterable[Record], classes: ClassList) -> str:
    counts = Counter(label for record in records for label in record.labels.tolist())
    return ", ".join(f"{classes.names[label]} {count:,}" for label, count in counts.most_common())
