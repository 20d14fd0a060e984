"""The runner of CycleGAN configs."""

import copy
from pathlib import Path
from typing import Any

from mmengine import Config, dist
from mmengine.registry import RUNNERS
from torch import nn

from cddmsl.common import checkpoints
from cddmsl.common.tensors import Tensors
from cddmsl.common.terminal import command_line
from cddmsl.engine.runner import StepRunner

GENERATORS = "generators.pth"
_DETECTOR_HOOKS = ("stages", "visualization")


@RUNNERS.register_module()
class CycleGANRunner(StepRunner):
    """A finished run leaves `generators.pth`, which is all that `cddmsl stylize` needs."""

    exports = (GENERATORS,)

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> "CycleGANRunner":
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        cfg.model.crop_size = cfg.train_dataloader.dataset.crop_size
        for hook in _DETECTOR_HOOKS:
            cfg.default_hooks.pop(hook, None)
        return super().from_cfg(cfg)

    def train(self) -> nn.Module:
        loop = self.train_loop  # Reads the data, so that bad data does not cost a trial's checkpoints.
        model = super().train()
        if dist.is_main_process():
            out = Path(self.work_dir, GENERATORS)
            tensors = {name: tensor for name, tensor in self.bare_model.state_dict().items() if ".generator." in name}
            checkpoints.save(out, tensors, {"iter": loop.iter, **self.checkpoint_meta()})
            self.logger.info(f"Write twins with: {command_line('stylize', 'SET', '--generator', out, '--out', 'DIR')}")
        return model

    def recipe(self) -> dict[str, Any]:
        dataset = self.train_dataloader.dataset
        return {
            **{f"model.{key}": value for key, value in self.cfg.model.items() if key != "precision"},
            **{f"the number of {domain} pictures": len(pictures) for domain, pictures in dataset.domains.items()},
            "train_dataloader.dataset.load_size": dataset.load_size,
            **super().recipe(),
        }

    def load_checkpoint(self, filename: str, *_: Any, **__: Any) -> dict:
        """For `load_from`: all four networks, strictly."""
        checkpoint = checkpoints.load(Path(filename))
        Tensors.of(Path(filename), checkpoint).fill(self.bare_model)
        self._has_loaded = True
        return checkpoint
