"""A bar for each stage, and the time left in it."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from cddmsl.common.progress import ProgressBar

_WINDOW = 50  # Steps over which the loss and a step's duration are averaged.
_PAUSE = 60  # Seconds. The log has its own lines, but on a CPU they are minutes apart.


class ProgressHook(Hook):
    """Also makes the log's `eta` the time left in the stage: burn-in's steps say nothing of the joint stage's."""

    priority = 55  # After the timer, and before the logger.

    def __init__(self) -> None:
        self._bars: list[ProgressBar] = []  # Validation's opens while training's shows.
        self._timed_steps = 0

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if not self._bars:
            name, steps = runner.stage()
            self._timed_steps = 0
            self._bars.append(ProgressBar(name, len(steps), runner.iter - steps.start, pause=_PAUSE))

    def after_train_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        hub, (_, steps) = runner.message_hub, runner.stage()
        self._timed_steps += 1
        window = min(self._timed_steps, _WINDOW)
        hub.update_info("eta", hub.get_scalar("train/time").mean(window) * (steps.stop - runner.iter - 1))
        loss = hub.log_scalars.get("train/loss")
        self._advance(f"loss {loss.mean(window):.3f}" if loss else "")

    def before_val_epoch(self, runner: Runner) -> None:
        self._bars.append(ProgressBar("Validation", len(runner.val_dataloader), pause=_PAUSE, transient=True))

    def before_test_epoch(self, runner: Runner) -> None:
        self._bars.append(ProgressBar("Scoring", len(runner.test_dataloader), pause=_PAUSE))

    def after_val_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        self._advance()

    after_test_iter = after_val_iter

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        scores = [f"{key} {score:.1f}" for key, score in (metrics or {}).items() if key.endswith("/AP50")]
        runner.logger.info(f"Validation after step {runner.iter}: {', '.join(scores)}.")

    def close(self) -> None:
        """Leave the last state on the screen, and give the cursor back."""
        while self._bars:
            self._bars.pop().close()

    def _advance(self, note: str = "") -> None:
        bar = self._bars[-1]
        bar.advance(note)
        if bar.done == bar.total:
            self._bars.pop().close()
