"""The training loop."""

from collections.abc import Mapping

import numpy as np
import torch
from mmdet.registry import DATASETS, LOOPS
from mmengine.dataset import pseudo_collate
from mmengine.runner import BaseLoop, Runner
from torch import nn
from torch.utils.data import DataLoader

from cddmsl.datasets.sampler import StepBatchSampler
from cddmsl.errors import InputError

_MOST_SKIPPED = 20  # fp16 needs up to ten skips to find its loss scale.


@LOOPS.register_module()
class StepLoop(BaseLoop):
    """Every step's data and random numbers follow from the seed and the step, so a resumed run replays nothing.

    Args:
        dataloader: `dataset`, the total `batch_size`, and any other arguments of torch's `DataLoader`.
        burn_in_iters: The steps before the joint stage, for `TwoStageTrainingHook`.
        val_interval: Used if the config has a `val_dataloader`.
    """

    epoch, max_epochs = 0, 1  # MMEngine's hooks read these.

    def __init__(
        self, runner: Runner, dataloader: Mapping, max_iters: int, burn_in_iters: int = 0, val_interval: int = 5000
    ) -> None:
        self.max_iters, self.burn_in_iters, self.val_interval = max_iters, burn_in_iters, val_interval
        self.iter, self.stop_training = 0, False
        settings = dict(dataloader)
        dataset = settings.pop("dataset")
        dataset = DATASETS.build(dataset) if isinstance(dataset, Mapping) else dataset
        total = settings.pop("batch_size")
        self.sampler = StepBatchSampler(dataset.groups, total, max_iters, runner.rank, runner.world_size)
        settings.setdefault("pin_memory", torch.cuda.is_available())
        super().__init__(runner, DataLoader(dataset, batch_sampler=self.sampler, collate_fn=pseudo_collate, **settings))
        runner.logger.info(f"A batch is {total} in total, {total // runner.world_size} for each process.")

    def run(self) -> nn.Module:
        runner = self.runner
        self.sampler.start, self.sampler.seed = self.iter, runner.seed
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        for batch in self.dataloader:
            self._step(batch)
            if runner.val_loop and (self.iter % self.val_interval == 0 or self.iter == self.max_iters):
                runner.val_loop.run()
            if self.stop_training:
                break
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _step(self, batch: dict) -> None:
        runner = self.runner
        runner.model.train()
        torch.manual_seed(int(np.random.default_rng([runner.seed, self.iter, runner.rank]).integers(2**63)))
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=batch)
        outputs = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
        if skipped := runner.optim_wrapper.skipped:
            images = ", ".join(sample.img_path for sample in batch.get("data_samples", ()))
            message = f"Step {self.iter + 1} was skipped: its gradient is not finite. {images}"
            if skipped >= _MOST_SKIPPED:
                raise InputError(f"{message}\nThat is {skipped} in a row. Lower the rate, or use --precision fp32.")
            runner.logger.warning(message)
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=batch, outputs=outputs)
        self.iter += 1
