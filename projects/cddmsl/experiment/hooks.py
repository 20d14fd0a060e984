"""What happens between the steps of a detector's training."""

import math
from pathlib import Path
from statistics import mean
from typing import Any

from mmdet.engine import MeanTeacherHook
from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from cddmsl.common import checkpoints
from cddmsl.common.checkpoints import BEST, BURN_IN, FINAL


@HOOKS.register_module()
class TwoStageTrainingHook(Hook):
    """Derives the stage from the iteration and `train_cfg.burn_in_iters`, so resuming needs no state."""

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        loop, model = runner.train_loop, runner.bare_model
        model.joint = runner.iter >= loop.burn_in_iters
        if runner.iter == loop.sampler.span.start:
            stage, steps = runner.stage()
            line = f"{stage}, steps {runner.iter + 1} to {steps.stop}."
            if model.joint and model.objectives:
                line += f" These objectives are added to the detector's own: {', '.join(model.objectives)}."
            if later := loop.max_iters - steps.stop:
                line += f" A second stage of {later:,} {'slower ' * bool(model.objectives)}steps follows."
            runner.logger.info(line)


class JointTeacherHook(MeanTeacherHook):
    """The teacher starts as a copy of the burn-in result. At the run's end it becomes the detector."""

    def before_train(self, runner: Runner) -> None:
        """The copy waits for the switch."""

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict | None = None) -> None:
        if runner.iter == runner.train_loop.burn_in_iters:
            runner.bare_model.teacher.load_state_dict(runner.bare_model.student.state_dict())

    def after_train_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        model = runner.bare_model
        if model.joint:
            super().after_train_iter(runner, batch_idx, *args, **kwargs)
            if self.is_last_train_iter(runner):
                model.student.load_state_dict(model.teacher.state_dict())


class StartScoreHook(Hook):
    priority = "HIGHEST"  # Before the hooks that start their clocks.

    def before_train(self, runner: Runner) -> None:
        runner.score_start()


class ExportHook(Hook):
    """Keeps the detector after burn-in, at its best on the labelled domain's validation sets, and at the end."""

    priority = "LOW"  # Before the checkpoint of the same step, so a run that resumes from it has burn_in.pth.

    def after_train_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        if runner.iter + 1 == runner.train_loop.burn_in_iters:
            runner.export(BURN_IN, iter=runner.iter + 1)

    def after_train(self, runner: Runner) -> None:
        runner.export(FINAL, iter=runner.iter)

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        sources = {f"{name}/AP50" for name in runner.settings.labelled}
        if scores := [score for key, score in (metrics or {}).items() if key in sources]:
            file = Path(runner.work_dir, BEST)
            if mean(scores) > (checkpoints.load(file)["meta"]["validation_AP50"] if file.exists() else -math.inf):
                runner.export(BEST, iter=runner.iter, validation_AP50=mean(scores))
