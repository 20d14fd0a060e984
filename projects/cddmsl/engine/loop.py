"""The training loop."""

import signal
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn

import numpy as np
import torch
from mmdet.registry import DATASETS, LOOPS
from mmengine import dist
from mmengine.dataset import pseudo_collate
from mmengine.runner import BaseLoop, Runner
from torch import nn
from torch.utils.data import DataLoader

from cddmsl.common.errors import InputError, is_out_of_memory
from cddmsl.datasets.sampler import StepBatchSampler
from cddmsl.engine.launch import exit_together
from cddmsl.engine.signals import deferred_stop, ignore_stops
from cddmsl.engine.work_folder import how_to_resume

_MOST_SKIPPED = 20  # fp16 needs up to ten skips to find its loss scale.


@LOOPS.register_module()
class StepLoop(BaseLoop):
    """Every step's data and random numbers follow from the seed and the step, so a resumed run replays nothing.

    Args:
        dataloader: `dataset`, the total `batch_size`, and any other arguments of torch's `DataLoader`.
        burn_in_iters: The steps before the joint stage, for `TwoStageTrainingHook`.
        images_per_pass: Split a detector's batch to save memory. The gradient stays the same.
        val_interval: Used if the run has validation sets.

    Attributes:
        stop_signal: Not 0 in the step after which a signal ends the run. `SafeCheckpointHook` then saves.
    """

    epoch, max_epochs = 0, 1  # MMEngine's hooks read these.

    def __init__(
        self,
        runner: Runner,
        dataloader: Mapping,
        max_iters: int,
        burn_in_iters: int = 0,
        images_per_pass: int | None = None,
        val_interval: int = 5000,
    ) -> None:
        counts = {"max_iters": max_iters, "images_per_pass": images_per_pass, "val_interval": val_interval}
        if bad := [key for key, count in counts.items() if count is not None and count < 1]:
            raise InputError(f"train_cfg.{bad[0]} is {counts[bad[0]]}. Give 1 or more.")
        if images_per_pass and not hasattr(runner, "train_in_passes"):
            raise InputError("train_cfg.images_per_pass is for detectors. Lower the job's batch_size instead.")
        if stock := dataloader.keys() & {"sampler", "batch_sampler", "shuffle", "drop_last", "collate_fn"}:
            raise InputError(f"Remove train_dataloader.{min(stock)}. The batches follow from randomness.seed.")
        self.max_iters, self.burn_in_iters, self.val_interval = max_iters, burn_in_iters, val_interval
        self.images_per_pass = images_per_pass
        self.iter, self.stop_training, self.stop_signal = 0, False, 0
        settings = {"pin_memory": torch.cuda.is_available(), "worker_init_fn": ignore_stops, **dataloader}
        settings["persistent_workers"] = False  # See `run`.
        dataset = settings.pop("dataset")
        dataset = DATASETS.build(dataset) if isinstance(dataset, Mapping) else dataset
        total = settings.pop("batch_size")
        self.sampler = StepBatchSampler(dataset.groups, total, max_iters, runner.rank, runner.world_size)
        self.share = total // runner.world_size
        super().__init__(runner, DataLoader(dataset, batch_sampler=self.sampler, collate_fn=pseudo_collate, **settings))
        runner.logger.info(f"Each step takes a batch of {total} in total, {self.share} for each process.")

    def skip_to(self, step: int) -> None:
        """Start a new run at `step`, with the rate that the schedule has there."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of")  # The scheduler expects optimiser steps.
            for scheduler in self.runner.param_schedulers or ():
                for _ in range(step):
                    scheduler.step()
        self.iter = step

    def run(self) -> nn.Module:
        runner = self.runner
        self.sampler.seed = runner.seed
        runner.call_hook("before_train")
        # Each stage runs as one MMEngine epoch, so the loader's workers restart and see a hook's changes to the data.
        for stop in (self.burn_in_iters, self.max_iters):
            if self.iter < stop and not self.stop_training:
                self.sampler.span = range(self.iter, stop)
                runner.call_hook("before_train_epoch")
                self._run_stage()
                runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _run_stage(self) -> None:
        runner = self.runner
        with deferred_stop() as stop_signal, self._batches() as batches:
            for batch in batches:
                self._step(batch, stop_signal)
                if self.stop_signal:
                    self._exit()
                if runner.val_loop and (self.iter % self.val_interval == 0 or self.iter == self.max_iters):
                    runner.val_loop.run()
                if self.stop_training:
                    break
            # A signal during burn-in's last checkpoint or validation. At the run's end there is nothing left to stop.
            if self.iter < self.max_iters and not self.stop_training and (late := stop_signal()):
                self.stop_signal = late
                self._exit()

    def _exit(self) -> NoReturn:
        runner, name = self.runner, signal.Signals(self.stop_signal).name
        runner.progress.close()
        runner.logger.info(f"Stopped by {name} after step {self.iter}. {how_to_resume(runner.cfg)}")
        if dist.is_distributed():  # A launcher may kill rank 0, in mid-save, when another rank exits.
            exit_together(128 + self.stop_signal)
        raise SystemExit(128 + self.stop_signal)

    @contextmanager
    def _batches(self) -> Iterator[Iterator[dict]]:
        batches = iter(self.dataloader)
        try:
            yield batches
        finally:
            if self.dataloader.num_workers:  # They ignore the SIGTERM with which Python would end them at exit.
                batches._shutdown_workers()

    def _step(self, batch: dict, stop_signal: Callable[[], int]) -> None:
        runner = self.runner
        runner.model.train()
        torch.manual_seed(int(np.random.default_rng([runner.seed, self.iter, runner.rank]).integers(2**63)))
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=batch)
        outputs = self._learn(batch)
        if skipped := runner.optim_wrapper.skipped:
            own = [sample.img_path for sample in batch.get("data_samples", ())]
            images = ", ".join(path for paths in dist.all_gather_object(own) for path in paths)
            message = f"Step {self.iter + 1} was skipped: its gradient is not finite. {images}"
            if skipped >= _MOST_SKIPPED:
                raise InputError(f"{message}\nThat is {skipped} in a row. Lower the rate, or use --precision fp32.")
            runner.logger.warning(message)
        self.stop_signal = stop_signal()
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=batch, outputs=outputs)
        self.iter += 1

    def _learn(self, batch: dict) -> dict:
        model, optimiser = self.runner.model, self.runner.optim_wrapper
        at_once = min(self.images_per_pass or self.share, self.share)
        try:
            if at_once < self.share:
                return self.runner.train_in_passes(model, batch, optimiser, at_once)
            return model.train_step(batch, optim_wrapper=optimiser)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(f"Step {self.iter + 1} ran out of memory. {self.runner.memory_advice(at_once)}") from None
