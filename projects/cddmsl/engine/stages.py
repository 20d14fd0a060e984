"""The switch from burn-in to joint training."""

from mmdet.registry import HOOKS
from mmengine.hooks import Hook

from cddmsl.engine.runner import StepRunner


@HOOKS.register_module()
class TwoStageTrainingHook(Hook):
    """Derives the stage from the iteration and `train_cfg.burn_in_iters`, so resuming needs no state."""

    def before_train_iter(self, runner: StepRunner, batch_idx: int, data_batch: dict | None = None) -> None:
        loop, model = runner.train_loop, runner.bare_model
        model.joint = runner.iter >= loop.burn_in_iters
        if runner.iter in (loop.sampler.start, loop.burn_in_iters):
            stage, end = ("Joint stage", loop.max_iters) if model.joint else ("Burn-in", loop.burn_in_iters)
            terms = ", ".join(["detection", *(model.objectives if model.joint else ())])
            runner.logger.info(f"{stage}, steps {runner.iter + 1} to {end}: {terms}.")
