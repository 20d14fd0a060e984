"""When checkpoints are saved and deleted."""

from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from cddmsl.common.checkpoints import in_folder
from cddmsl.common.errors import InputError


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Deletes an old checkpoint only after the new one is written, and also saves at a signal and after burn-in."""

    def __init__(self, max_keep_ckpts: int = -1, by_epoch: bool = False, **settings: Any) -> None:
        if unsupported := sorted(settings.keys() & {"save_best", "out_dir", "filename_tmpl"}):
            raise InputError(
                f"Remove default_hooks.checkpoint.{unsupported[0]}. Checkpoints are iter_N.pth in the work folder, "
                "and `validation` in the config gives best.pth."
            )
        super().__init__(by_epoch=by_epoch, **settings)
        self.kept = max_keep_ckpts

    def after_train_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        if runner.train_loop.stop_signal or runner.iter + 1 == runner.train_loop.burn_in_iters:
            self._save_checkpoint(runner)
        else:
            super().after_train_iter(runner, batch_idx, *args, **kwargs)

    def _save_checkpoint(self, runner: Runner) -> None:
        super()._save_checkpoint(runner)
        if self.kept > 0 and is_main_process():
            files = in_folder(self.out_dir)
            newest = Path(self.last_ckpt)
            for old in files[: files.index(newest) + 1 if newest in files else 0][: -self.kept]:
                old.unlink()
