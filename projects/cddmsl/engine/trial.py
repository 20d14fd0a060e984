"""`--trial`: two steps of each stage, to learn in a minute whether a run works and what it costs."""

import sys
import time
from datetime import timedelta

import torch
from mmdet.registry import HOOKS
from mmengine import Config, dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

STEPS_PER_STAGE = 2
TEST_IMAGES = 2


def shorten(cfg: Config, note: str = "") -> None:
    """Turn a config into its trial. The process group has to be running."""
    schedule, loader = cfg.train_cfg, cfg.train_dataloader
    burn_in = schedule.get("burn_in_iters", 0)
    stages = {"burn-in": burn_in, "joint stage": schedule.max_iters - burn_in}
    full_batch = loader.batch_size
    if not torch.cuda.is_available():
        loader.batch_size = dist.get_world_size()
    schedule.burn_in_iters = min(burn_in, STEPS_PER_STAGE)
    schedule.max_iters = sum(min(steps, STEPS_PER_STAGE) for steps in stages.values())
    for name in ("val_dataloader", "test_dataloader"):
        if cfg.get(name):
            cfg[name].dataset.limit = TEST_IMAGES
    cfg.default_hooks.logger.interval = 1
    hook = dict(type="TrialHook", stages=stages, batch_ratio=full_batch / loader.batch_size, note=note)
    cfg.default_hooks.setdefault("trial", hook)  # A trial's copy of its config has the whole run's figures there.


@HOOKS.register_module()
class TrialHook(Hook):
    """Reports peak memory and the whole run's duration, from the last step of each stage.

    Args:
        stages: The steps of burn-in and of the joint stage in the whole run, by name.
        batch_ratio: The whole run's batch over the trial's.
        note: What the duration leaves out.
    """

    def __init__(self, stages: dict[str, int], batch_ratio: float, note: str = "") -> None:
        self.stages, self.batch_ratio, self.note = stages, batch_ratio, note
        self.measured: dict[str, tuple[float, float | None]] = {}

    def before_train(self, runner: Runner) -> None:
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()  # Another job may have come first.
        self.start = time.perf_counter()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        stage = list(self.stages)[runner.iter >= runner.train_loop.burn_in_iters]
        self.measured[stage] = (time.perf_counter() - self.start, _peak_bytes())
        self.start = time.perf_counter()

    def after_train(self, runner: Runner) -> None:
        images = runner.train_loop.sampler.total // runner.world_size
        lines, total = [f"Trial with {images} image(s) a process:"], 0.0
        for stage, (seconds, peak) in self.measured.items():
            total += seconds * self.batch_ratio * self.stages[stage]
            memory = f", peak memory {peak / 2**30:.1f} GiB a process" if peak else ""
            lines.append(f"{stage}: {seconds:.2f} s a step{memory}")
        lines.append(
            f"Expected duration of {sum(self.stages.values()):,} full steps: {timedelta(seconds=round(total))}"
        )
        runner.logger.info("\n  ".join([*lines, self.note]).rstrip())


def _peak_bytes() -> float | None:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    try:
        import resource
    except ImportError:  # Windows.
        return None
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
