"""Small checkpoints with only what prediction needs."""

import math
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from cddmsl.common import checkpoints
from cddmsl.common.checkpoints import BEST, BURN_IN, FINAL
from cddmsl.datasets.pairs import switched_on

if TYPE_CHECKING:
    from cddmsl.experiment.runner import CDDMSLRunner


class ExportHook(Hook):
    """Keeps the detector after burn-in, at its best on the labelled domain's validation sets, and at the end."""

    priority = "LOW"  # Before the checkpoint of the same step, so a run that resumes from it has burn_in.pth.

    def after_train_iter(self, runner: "CDDMSLRunner", batch_idx: int, *args: Any, **kwargs: Any) -> None:
        if runner.iter + 1 == runner.train_loop.burn_in_iters:
            runner.export(BURN_IN, iter=runner.iter + 1)

    def after_train(self, runner: "CDDMSLRunner") -> None:
        runner.export(FINAL, iter=runner.iter)

    @master_only
    def after_val_epoch(self, runner: "CDDMSLRunner", metrics: dict[str, float] | None = None) -> None:
        sources = {f"{name}/AP50" for name in switched_on(runner.cfg.train_dataloader.dataset.labelled)}
        if scores := [score for key, score in (metrics or {}).items() if key in sources]:
            file = Path(runner.work_dir, BEST)
            if mean(scores) > (checkpoints.load(file)["meta"]["validation_AP50"] if file.exists() else -math.inf):
                runner.export(BEST, iter=runner.iter, validation_AP50=mean(scores))
