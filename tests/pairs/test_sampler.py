import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cddmsl.common.errors import InputError
from cddmsl.datasets.sampler import StepBatchSampler

groups = st.lists(st.integers(0, 1), min_size=1, max_size=30).map(np.array)


def batches(*args, start=0, seed=0, **kwargs):
    sampler = StepBatchSampler(*args, **kwargs)
    sampler.span, sampler.seed = range(start, sampler.steps), seed
    return list(sampler)


@given(groups, st.sampled_from([1, 2, 4]), st.integers(0, 19))
def test_a_step_is_the_same_on_any_number_of_processes_and_after_resuming(groups, processes, start):
    shares = [batches(groups, 4, 20, rank, processes, start=start) for rank in range(processes)]
    joined = [[draw for share in step for draw in share] for step in zip(*shares, strict=True)]
    assert joined == batches(groups, 4, 20)[start:]


@given(groups, st.integers(1, 5))
def test_an_epoch_shows_everything_and_mixes_groups_only_at_the_seams(groups, size):
    epoch = [[draw.item for draw in batch] for batch in batches(groups, size, -(-len(groups) // size))]
    assert {item for batch in epoch for item in batch} == set(range(len(groups)))
    assert sum(len(set(groups[batch])) > 1 for batch in epoch) <= 2


def test_epochs_and_seeds_differ():
    def order(seed):
        return [batch[0].item for batch in batches(np.zeros(20), 1, 40, seed=seed)]

    assert order(0)[:20] != order(0)[20:]
    assert order(0) != order(1)


def test_a_batch_that_cannot_be_divided_is_refused():
    with pytest.raises(InputError, match="8 cannot be divided among 3"):
        StepBatchSampler(np.zeros(9), 8, 1, 0, 3)
