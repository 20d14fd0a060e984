"""Which teacher a run has, and how it labels."""

from dataclasses import dataclass
from pathlib import Path

from mmengine import Config

from cddmsl.common.checkpoints import BURN_IN
from cddmsl.common.errors import InputError
from cddmsl.common.mirroring import may_mirror
from cddmsl.common.paths import data_path
from cddmsl.models.tiles import Tiles

LOWEST_SCORE = 0.05  # Every detection from this score is cached, so that another threshold needs no new pass.


@dataclass(frozen=True)
class TeacherSettings:
    """Attributes:
    checkpoint: The teacher's weights. None is the run's own detector after burn-in.
    work_dir: Where a job trains that checkpoint first, if one does.
    """

    tiles: Tiles
    score_threshold: float
    checkpoint: Path | None = None
    work_dir: Path | None = None

    @classmethod
    def of(cls, cfg: Config) -> "TeacherSettings":
        """From a config whose training set has `taught` images."""
        teacher = cfg.get("teacher") or {}
        if not {"tiles", "score_thr"} <= teacher.keys():
            raise InputError("train_dataloader.dataset.taught needs a `teacher` with `tiles` and `score_thr`.")
        tiles, threshold = Tiles(**teacher["tiles"]), teacher["score_thr"]
        tiles.mirror &= may_mirror(cfg.train_dataloader.dataset.classes, cfg.model.get("mirror"))
        if not (isinstance(threshold, int | float) and LOWEST_SCORE <= threshold <= 1):
            raise InputError(f"teacher.score_thr is {threshold!r}. Give a score from {LOWEST_SCORE} to 1.")
        if teacher.get("checkpoint"):
            return cls(tiles, threshold, data_path(teacher["checkpoint"]))
        if teacher.get("config"):
            folder = Path(cfg.get("work_dir") or "", "teacher_trial" if cfg.get("trial") else "teacher").absolute()
            return cls(tiles, threshold, folder / BURN_IN, folder)
        if not cfg.train_cfg.get("burn_in_iters"):
            raise InputError(
                "The teacher is the detector after burn-in. Give train_cfg.burn_in_iters, or teacher.checkpoint."
            )
        return cls(tiles, threshold)
