"""MMEngine's `EMAHook` keeps a moving average of the weights. The average is what a run scores and saves."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.hooks import EMAHook
from mmengine.runner import Runner, get_priority

from cddmsl.common.errors import InputError


def _hooks(runner: Runner) -> list[EMAHook]:
    return [hook for hook in runner.hooks if isinstance(hook, EMAHook)]


def restart_average(runner: Runner) -> None:
    """The hook copies the model before any weights are loaded, so it has to copy it again after."""
    for hook in _hooks(runner):
        if get_priority(hook.priority) >= get_priority("LOW"):
            raise InputError("EMAHook must run before the hooks that save weights. Remove its `priority`.")
        hook.before_run(runner)


def swap_average(runner: Runner) -> None:
    """Exchange the model's weights and their average."""
    for hook in _hooks(runner):
        hook.before_test_epoch(runner)


@contextmanager
def averaged_weights(runner: Runner) -> Iterator[None]:
    swap_average(runner)
    try:
        yield
    finally:
        swap_average(runner)
