"""What every job of this project needs from MMEngine's runner: any device, safe checkpoints, exact resuming."""

from collections.abc import Mapping
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from mmengine import dist
from mmengine.logging import MessageHub, MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from mmengine.visualization import Visualizer
from torch import nn

from cddmsl.common import checkpoints, terminal
from cddmsl.common.config_text import VerbatimConfig
from cddmsl.common.device import choose_device
from cddmsl.common.errors import InputError
from cddmsl.common.paths import numbered, written_whole
from cddmsl.common.tensors import Tensors
from cddmsl.engine.averaging import restart_average, swap_average
from cddmsl.engine.launch import start_process_group
from cddmsl.engine.progress import ProgressHook
from cddmsl.engine.work_folder import claim_folder, lock_folder

_BACKEND_PACKAGES = {"TensorboardVisBackend": "tensorboard", "WandbVisBackend": "wandb"}
_COPY_HEADER = b"# The settings of the training in this folder, which replaces this file when it starts again.\n"


class StepRunner(Runner):
    """Runs a `StepLoop`. The model has a `compute_type`."""

    exports: tuple[str, ...] = ()  # The job's other files of weights, with the finished run's last.

    def __init__(self, *args: Any, cfg: Any, experiment_name: str | None = None, **kwargs: Any) -> None:
        self.progress = ProgressHook()
        self.to_resume: list[Path] = []  # See `claim_folder`.
        self._claimed = False
        # Loggers and visualisers are kept by name, which must tell apart two runs that start within a second.
        name = f"{experiment_name or 'cddmsl'}_{uuid4().hex[:6]}"
        super().__init__(*args, cfg=VerbatimConfig.of(cfg), experiment_name=name, **kwargs)

    def train(self) -> nn.Module:
        with lock_folder(self.work_dir), closing(self.progress):
            self.claim_work_folder()
            model = super().train()
        swap_average(self)
        return model

    def _init_model_weights(self) -> None:
        super()._init_model_weights()
        restart_average(self)

    def stage(self) -> tuple[str, range]:
        """The name and the steps of the stage that the present step belongs to."""
        return type(self.bare_model).__name__, range(self.max_iters)

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict) -> None:
        if self.distributed and not dist.is_distributed():
            start_process_group(self.launcher, env_cfg.get("dist_cfg", {}))
        super().setup_env(env_cfg)
        # Two commands that start within a second would share a log folder.
        self._timestamp = dist.all_gather_object(self._new_log_folder())[0]

    @dist.master_only
    def _new_log_folder(self) -> str:
        folders = numbered(Path(self.work_dir, self.timestamp))
        while True:
            with suppress(FileExistsError):
                (folder := next(folders)).mkdir()
                return folder.name

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        return terminal.take_over(super().build_logger(*args, **kwargs))

    def build_visualizer(self, visualizer: Any = None) -> Visualizer:
        for backend in (self.cfg.get("visualizer") or {}).get("vis_backends") or ():
            if (package := _BACKEND_PACKAGES.get(backend["type"])) and not find_spec(package):
                raise InputError(f"visualizer.vis_backends has {backend['type']}. Run `pip install {package}` for it.")
        return super().build_visualizer(visualizer)

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        # `StepBatchSampler` needs no epoch, and so no seed hook.
        super().register_default_hooks({"sampler_seed": None, "progress": self.progress, **(hooks or {})})

    def dump_config(self) -> None:
        """The copy waits for `claim_work_folder`, so that neither a test nor a refused run replaces it."""

    @dist.master_only
    def _copy_config(self) -> None:
        if not self.cfg.filename:
            return
        copy = Path(self.work_dir, f"{Path(self.cfg.filename).stem}.py")
        # Never over the user's own file.
        if not copy.exists() or (copy.read_bytes().startswith(_COPY_HEADER) and not copy.samefile(self.cfg.filename)):
            with written_whole(copy) as partial:
                partial.write_bytes(_COPY_HEADER + self.cfg.pretty_text.encode())

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        device = choose_device()
        model.to(device)
        if not self.distributed:
            return model
        # Parts of the model rest in burn-in. Left without a gradient, they also escape weight decay and Adam's counts.
        settings = {"broadcast_buffers": False, "find_unused_parameters": True, **(model_wrapper_cfg or {})}
        return MMDistributedDataParallel(model, device_ids=[device] if device.type == "cuda" else None, **settings)

    def build_optim_wrapper(self, optim_wrapper: Any) -> OptimWrapper:
        built, model = super().build_optim_wrapper(optim_wrapper), self.bare_model
        built.message_hub = self.message_hub  # Not MMEngine's current one, which may be an outer job's.
        if model.compute_type == torch.float16:
            built.scale_losses(next(model.parameters()).device)
        device, precision = next(model.parameters()).device.type, str(model.compute_type).removeprefix("torch.")
        self.logger.info(f"Training on {device} in {precision}. The whole log is {self.logger.log_file}")
        return built

    def scale_lr(self, optim_wrapper: OptimWrapper, auto_scale_lr: dict | None = None) -> None:
        if auto_scale_lr and auto_scale_lr.get("enable"):
            for group in optim_wrapper.param_groups:
                group["lr"] *= self.train_loop.sampler.total / auto_scale_lr["base_batch_size"]

    def recipe(self) -> dict[str, Any]:
        """The settings that a resumed run must share with its checkpoint."""
        return {
            "train_cfg.max_iters": self.cfg.train_cfg.max_iters,
            "train_cfg.burn_in_iters": self.cfg.train_cfg.get("burn_in_iters"),
            "train_dataloader.batch_size": self.cfg.train_dataloader.batch_size,
            "optim_wrapper": self.cfg.optim_wrapper,
            "param_scheduler": self.cfg.get("param_scheduler"),
        }

    def checkpoint_meta(self) -> dict[str, Any]:
        return {"seed": self.seed, "recipe": self.recipe(), "trial": bool(self.cfg.get("trial"))}

    @dist.master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *_: Any, save_optimizer: bool = True, meta: Mapping | None = None, **__: Any
    ) -> None:
        checkpoint = {
            "meta": {"iter": self.iter, **(meta or {}), **self.checkpoint_meta()},
            "state_dict": self.bare_model.state_dict(),
        }
        if save_optimizer:
            schedulers = [scheduler.state_dict() for scheduler in self.param_schedulers or ()]
            checkpoint |= {"optimizer": self.optim_wrapper.state_dict(), "param_schedulers": schedulers}
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        checkpoints.save(Path(out_dir, filename), **checkpoint)

    def memory_advice(self, images_per_pass: int) -> str:
        return "Lower the job's train_dataloader.batch_size, or use more GPUs."

    def claim_work_folder(self) -> None:
        """Find the checkpoints to resume from, or refuse the folder. The caller holds its lock."""
        if not self._claimed:
            self.to_resume, self._claimed = claim_folder(Path(self.work_dir), self.exports, self.cfg), True
            self._copy_config()

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        if self.to_resume:
            self._resume_from_first_readable()
        elif self._load_from:
            self.load_checkpoint(self._load_from)
        # `self.iter` would build the training loop, which a test does without.
        if len(set(dist.all_gather_object(self.iter if self.to_resume else 0))) > 1:
            raise InputError(f"The processes found different checkpoints in {self.work_dir}. Use a shared folder.")

    def _resume_from_first_readable(self) -> None:
        for path in self.to_resume:
            try:
                checkpoint = checkpoints.load(path)
            except InputError as error:
                if path == self.to_resume[-1]:
                    raise InputError(f"{error} There is no earlier checkpoint to resume from.") from error
                self.logger.warning(f"{error} Trying the checkpoint before it.")
            else:
                self._continue_from(path, checkpoint)
                return

    def resume(self, filename: str, *_: Any, **__: Any) -> None:
        self._continue_from(Path(filename), checkpoints.load(Path(filename)))

    def _continue_from(self, path: Path, checkpoint: dict) -> None:
        if "optimizer" not in checkpoint:
            raise InputError(f"{path} has no optimiser state to resume from. Start from its weights with load_from.")
        meta = checkpoint["meta"]
        if changes := [
            f"{key} is {value!r}, but {path} was trained with {meta['recipe'].get(key)!r}. Restore it, or start anew."
            for key, value in checkpoints.plain(self.recipe()).items()
            if _in_effect(value) != _in_effect(meta["recipe"].get(key))
        ]:
            raise InputError(*changes)
        self._resume = True  # `EMAHook` restores its average only then.
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        Tensors.of(path, checkpoint).fill(self.bare_model)
        self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        for scheduler, state in zip(self.param_schedulers or (), checkpoint["param_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        self.train_loop.iter, self._seed, self._has_loaded = meta["iter"], meta["seed"], True
        self.logger.info(f"Resumed after step {self.iter}.")


class NestedRunner(StepRunner):
    """Can run inside another job, whose logger, message hub and visualiser stay MMEngine's current ones."""

    def build_logger(self, log_level: int | str = "INFO", *args: Any, **kwargs: Any) -> MMLogger:
        file = Path(self.log_dir, f"{self.timestamp}.log")
        return terminal.take_over(
            MMLogger(self.experiment_name, log_file=str(file), log_level=log_level, file_mode="a")
        )

    def build_message_hub(self, message_hub: dict | None = None) -> MessageHub:
        return MessageHub(self.experiment_name)

    def build_visualizer(self, visualizer: Any = None) -> Visualizer:
        return Visualizer(self.experiment_name, vis_backends=[dict(type="LocalVisBackend")], save_dir=self.log_dir)


def _in_effect(setting: Any) -> Any:
    """An entry that is switched off with None equals one that is absent."""
    if isinstance(setting, Mapping):
        return {key: _in_effect(value) for key, value in setting.items() if value is not None} or None
    return setting
