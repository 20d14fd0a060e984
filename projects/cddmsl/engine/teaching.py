"""The teacher of CDDMSL+: a checkpoint that labels the unlabelled images once, with a closer look than a step takes."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from mmengine import Config, dist
from mmengine.hooks import Hook
from mmengine.logging import print_log
from rich.progress import track

from cddmsl.datasets.formats.files import stamp
from cddmsl.datasets.images import decode
from cddmsl.datasets.names import ClassList
from cddmsl.datasets.pairs import switched_on
from cddmsl.datasets.records import Kind, Record
from cddmsl.engine import checkpoints
from cddmsl.engine.config import teacher_folder, trains_teacher
from cddmsl.engine.exports import BURN_IN
from cddmsl.engine.terminal import is_watched
from cddmsl.errors import InputError, collect_problems
from cddmsl.models.tiles import Tiles
from cddmsl.paths import cache_folder, data_path, missing_file, written_whole
from cddmsl.weights.files import fingerprint, listed

if TYPE_CHECKING:
    from cddmsl.engine.detection import CDDMSLRunner

_FAINTEST = 0.05  # Every detection from this score is cached, so that other thresholds need no new pass.
_LOG_SECONDS = 60
_GATHERED_TOGETHER = 64  # Images. One long wait for the slowest process could pass the group's time limit.


class Seen(msgspec.Struct):
    """The teacher's detections in one image. `size` is (width, height), and boxes are in those pixels."""

    size: tuple[int, int]
    boxes: list[list[float]]
    scores: list[float]
    names: list[str]


class Teacher:
    """Each image's detections are cached by the teacher's weights, so a resumed or a second run pays nothing."""

    def __init__(self, checkpoint: Path, tiles: Mapping, precision: str) -> None:
        from cddmsl.prediction.predictor import Predictor  # It imports every registered module, and so this one.

        self.predictor = Predictor(checkpoint, _FAINTEST, precision)
        model = self.predictor.model
        model.tiles = Tiles(**tiles)
        self._identity = (fingerprint(model), model.classes, model.tiles, model.compute_type, self.predictor.view)

    def look(self, image: Path, exif: bool) -> Seen:
        key = (self._identity, str(image.resolve()), stamp(str(image)), exif)
        cached = cache_folder() / "teachers" / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(cached.read_bytes(), type=Seen)
        pixels = decode(image, exif)
        found = self.predictor(pixels)
        seen = Seen((pixels.shape[1], pixels.shape[0]), found.boxes, found.scores, found.labels)
        with suppress(OSError), written_whole(cached) as partial:  # The cache is optional.
            partial.write_bytes(msgspec.json.encode(seen))
        return seen


def as_record(image: Path, seen: Seen, classes: ClassList, score_thr: float) -> Record:
    """Weaker detections become background. Sparing their regions would also spare the objects' parts, which hurts."""
    boxes, scores = np.reshape(seen.boxes, (-1, 4)), np.array(seen.scores)
    labels = np.array([-1 if (label := classes.index(name)) is None else label for name in seen.names], np.int64)
    kept = (scores >= score_thr) & (labels >= 0) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
    return Record(image, seen.size, boxes[kept], labels[kept], np.full(kept.sum(), Kind.OBJECT, np.uint8))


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
    if not 0 < (share := dataset.get("taught_share", 0.5)) <= 1:
        problems.append(f"train_dataloader.dataset.taught_share is {share}. Give a number above 0, up to 1.")
    if not _FAINTEST <= settings.score_thr <= 1:
        problems.append(f"teacher.score_thr is {settings.score_thr}. Give a score from {_FAINTEST} to 1.")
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
        known = set(map(classes.index, checkpoints.load_detector(checkpoint)["meta"]["dataset_meta"]["classes"]))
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
        # More images than the stage draws would be labelled for nothing.
        draws = int(np.ceil((loop.max_iters - loop.burn_in_iters) * loop.sampler.total * dataset.taught_share))
        for name, domain in dataset.taught.items():
            places = np.linspace(0, len(domain.images) - 1, min(draws, len(domain.images))).round()
            images = [domain.images[int(place)] for place in places]
            runner.logger.info(f"The teacher, {checkpoint}, labels {len(images):,} images of {name}.")
            seen = _look_at_all(teacher, images, domain.exif)
            records = [as_record(*own, classes, settings.score_thr) for own in zip(images, seen, strict=True)]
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


def _look_at_all(teacher: Teacher, images: Sequence[Path], exif: bool) -> list[Seen]:
    """The processes share the work, and each gets the whole result."""
    rank, processes = dist.get_dist_info()
    seen: dict[int, Seen] = {}
    own: dict[int, Seen] = {}
    logged = time.monotonic()
    for number, image in enumerate(track(images, "Labelling  ", auto_refresh=False, disable=not is_watched()), 1):
        if number % processes == rank:
            own[number] = teacher.look(image, exif)
        if number % _GATHERED_TOGETHER == 0 or number == len(images):
            for part in dist.all_gather_object(own):
                seen |= part
            own = {}
        if time.monotonic() - logged > _LOG_SECONDS and not is_watched():
            print_log(f"Labelled {number:,} of {len(images):,}.", "current")
            logged = time.monotonic()
    return [seen[number] for number in sorted(seen)]


def _census(records: Iterable[Record], classes: ClassList) -> str:
    counts = Counter(label for record in records for label in record.labels.tolist())
    return ", ".join(f"{classes.names[label]} {count:,}" for label, count in counts.most_common())
