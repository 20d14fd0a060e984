"""A bar for each stage, and the time left in it."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mmengine.hooks import Hook
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from cddmsl.common.terminal import is_watched

if TYPE_CHECKING:
    from cddmsl.engine.runner import StepRunner

_WINDOW = 50  # Steps over which the loss and a step's duration are averaged.
_REDRAW_SECONDS = 0.2


class ProgressHook(Hook):
    """Also makes the log's `eta` the time left in the stage: burn-in's steps say nothing of the joint stage's."""

    priority = 55  # After the timer, and before the logger.

    def __init__(self) -> None:
        self._bars: Progress | None = None
        self._drawn_at, self._timed_steps = 0.0, 0

    def before_train_iter(self, runner: "StepRunner", batch_idx: int, data_batch: Any = None) -> None:
        if not self._bars:
            name, steps = runner.stage()
            self._timed_steps = 0
            self._add(name, len(steps), runner.iter - steps.start)

    def after_train_iter(self, runner: "StepRunner", batch_idx: int, *args: Any, **kwargs: Any) -> None:
        hub, (_, steps) = runner.message_hub, runner.stage()
        self._timed_steps += 1
        window = min(self._timed_steps, _WINDOW)
        hub.update_info("eta", hub.get_scalar("train/time").mean(window) * (steps.stop - runner.iter - 1))
        loss = hub.log_scalars.get("train/loss")
        self._advance(runner, f"loss {loss.mean(window):.3f}" if loss else "")

    def before_val_epoch(self, runner: "StepRunner") -> None:
        self._add("Validation", len(runner.val_dataloader))

    def before_test_epoch(self, runner: "StepRunner") -> None:
        self._add("Scoring", len(runner.test_dataloader))

    def after_val_iter(self, runner: "StepRunner", batch_idx: int, *args: Any, **kwargs: Any) -> None:
        self._advance(runner)

    after_test_iter = after_val_iter

    def after_val_epoch(self, runner: "StepRunner", metrics: dict[str, float] | None = None) -> None:
        scores = [f"{key} {score:.1f}" for key, score in (metrics or {}).items() if key.endswith("/AP50")]
        runner.logger.info(f"Validation after step {runner.iter}: {', '.join(scores)}.")

    def close(self) -> None:
        """Leave the last state on the screen, and give the cursor back."""
        if self._bars and not self._bars.disable:
            self._bars.stop()
        self._bars = None

    def _add(self, name: str, total: int, done: int = 0) -> None:
        if not self._bars:
            columns = TextColumn("{task.description:<11}"), BarColumn(24), MofNCompleteColumn()
            # No thread redraws the bars, because loader workers are forked meanwhile.
            self._bars = Progress(*columns, "{task.fields[news]}", auto_refresh=False, disable=not is_watched())
            self._bars.start()
        self._bars.add_task(name, total=total, completed=done, news="")

    def _advance(self, runner: "StepRunner", loss: str = "") -> None:
        """Move the newest bar on. One that ends under another, as validation does, makes way for it."""
        assert self._bars
        *above, bar = self._bars.tasks
        self._bars.advance(bar.id)
        seconds = bar.elapsed if bar.finished else runner.message_hub.get_info("eta", 0)
        clock = ("took {}" if bar.finished else "{} left").format(timedelta(seconds=round(seconds or 0)))
        self._bars.update(bar.id, news=f"{loss}  {clock}".strip())
        if bar.finished and above:
            self._bars.remove_task(bar.id)
        elif bar.finished:
            self.close()
        elif time.monotonic() - self._drawn_at > _REDRAW_SECONDS:
            self._bars.refresh()
            self._drawn_at = time.monotonic()
