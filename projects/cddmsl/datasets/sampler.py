"""Batches as a function of the seed and the step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler

from cddmsl.common.errors import InputError


class Draw(NamedTuple):
    """A data set's key. Workers load ahead of the loop, so the key has to tell them the step."""

    item: int
    step: int
    seed: int


class StepBatchSampler(Sampler[list[Draw]]):
    """Builds each step's total batch and yields this process's share, so neither depends on the process count.

    Every item comes once in an epoch. The last batch is filled up from the epoch's start.

    Args:
        groups: (items,) ints. A batch keeps to one group (landscape or portrait, say) where it can.

    Attributes:
        span: The steps to yield: what is left of one stage.
    """

    def __init__(self, groups: np.ndarray, batch_size: int, steps: int, rank: int = 0, processes: int = 1) -> None:
        if batch_size < 1 or batch_size % processes:
            raise InputError(
                f"train_dataloader.batch_size is the total over all processes, and {batch_size} cannot be divided "
                f"among {processes}. Change either."
            )
        self.groups, self.total, self.steps, self.rank, self.processes = groups, batch_size, steps, rank, processes
        self.span, self.seed = range(steps), 0

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[Draw]]:
        per_epoch = -(-len(self.groups) // self.total)
        for step in self.span:
            epoch, position = divmod(step, per_epoch)
            if position == 0 or step == self.span.start:
                batches = self._epoch(epoch, per_epoch)
            yield [Draw(int(item), step, self.seed) for item in np.split(batches[position], self.processes)[self.rank]]

    def _epoch(self, epoch: int, batches: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.groups))
        order = order[self.groups[order].argsort(kind="stable")]
        return rng.permutation(np.resize(order, (batches, self.total)))
