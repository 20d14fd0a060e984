"""The switch from burn-in to joint training, and the teacher that begins there."""

from typing import Any

from mmdet.engine import MeanTeacherHook
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from torch.autograd.graph import increment_version

from cddmsl.engine.runner import StepRunner


@HOOKS.register_module()
class TwoStageTrainingHook(Hook):
    """Derives the stage from the iteration and `train_cfg.burn_in_iters`, so resuming needs no state."""

    def before_train_iter(self, runner: StepRunner, batch_idx: int, data_batch: dict | None = None) -> None:
        loop, model = runner.train_loop, runner.bare_model
        model.joint = runner.iter >= loop.burn_in_iters
        if runner.iter == loop.sampler.span.start:
            stage, steps = runner.stage()
            terms = ", ".join(["detection", *(model.objectives if model.joint else ())])
            line = f"{stage}, steps {runner.iter + 1} to {steps.stop}: {terms}."
            if later := loop.max_iters - steps.stop:
                line += (
                    f" The time left leaves out the {later:,} {'slower ' * bool(model.objectives)}steps that follow."
                )
            runner.logger.info(line)


class JointTeacherHook(MeanTeacherHook):
    """The teacher starts as a copy of the burn-in result. At the run's end it becomes the detector."""

    def before_train(self, runner: StepRunner) -> None:
        """The copy waits for the switch."""

    def before_train_iter(self, runner: StepRunner, batch_idx: int, data_batch: dict | None = None) -> None:
        if runner.iter == runner.train_loop.burn_in_iters:
            runner.bare_model.teacher.load_state_dict(runner.bare_model.student.state_dict())

    def after_train_iter(self, runner: StepRunner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        model = runner.bare_model
        if model.joint:
            super().after_train_iter(runner, batch_idx, *args, **kwargs)
            increment_version(list(model.teacher.parameters()))  # The update hides from caches behind `.data`.
            if self.is_last_train_iter(runner):
                model.student.load_state_dict(model.teacher.state_dict())
