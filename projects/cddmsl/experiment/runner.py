"""The runner that trains a detector: its hooks, and what its checkpoints hold."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch
from mmengine import Config, dist

from cddmsl.common import checkpoints
from cddmsl.common.checkpoints import BEST, BURN_IN, FINAL
from cddmsl.common.config_text import VerbatimConfig
from cddmsl.common.errors import InputError
from cddmsl.common.tensors import Tensors
from cddmsl.engine.averaging import averaged_weights, restart_average
from cddmsl.engine.runner import StepRunner
from cddmsl.experiment.hooks import ExportHook, JointTeacherHook
from cddmsl.experiment.settings import Settings
from cddmsl.models.passes import train_in_passes
from cddmsl.teaching.hook import TeacherHook

Self = TypeVar("Self", bound="DetectorRunner")


def detector_meta(cfg: Config, classes: Sequence[str]) -> dict[str, Any]:
    """What predicting needs: the config's text for MMDetection's APIs, and plain dicts for ours."""
    return {
        "cfg": VerbatimConfig.of(cfg).pretty_text,
        "dataset_meta": {"classes": tuple(classes)},
        "model": cfg.model,
        "test_pipeline": cfg.test_dataloader.dataset.pipeline,
    }


class DetectorRunner(StepRunner):
    settings: Settings
    exports = (BURN_IN, BEST, FINAL)
    train_in_passes = staticmethod(train_in_passes)

    @classmethod
    def from_settings(cls: type[Self], settings: Settings) -> Self:
        runner = super().from_cfg(settings.config)
        runner.settings = settings
        runner.register_hook(ExportHook())
        if runner.bare_model.teacher:
            runner.register_hook(JointTeacherHook(runner.bare_model.teacher_momentum, skip_buffer=False))
        if settings.teacher:
            runner.register_hook(TeacherHook(settings.teacher, settings.from_burn_in or settings.work_dir / BURN_IN))
        return runner

    def stage(self) -> tuple[str, range]:
        switch = self.train_loop.burn_in_iters
        if self.iter < switch:
            return "Burn-in", range(switch)
        joint = self.bare_model.objectives or self.settings.teacher
        return "Joint stage" if joint else "Training", range(switch, self.max_iters)

    def memory_advice(self, images_per_pass: int) -> str:
        if images_per_pass > 1:
            return f"Add `--cfg-options train_cfg.images_per_pass={images_per_pass // 2}`; the results stay the same."
        if not getattr(getattr(self.bare_model.detector, "backbone", None), "with_cp", True):
            return "Add `--cfg-options model.backbone.with_cp=True`; the results stay the same."
        return self.bare_model.detector.memory_advice

    def load_or_resume(self) -> None:
        super().load_or_resume()
        if (burn_in := self.settings.from_burn_in) and not self._has_loaded:
            meta, switch = self.load_checkpoint(str(burn_in))["meta"], self.train_loop.burn_in_iters
            if "recipe" not in meta:
                raise InputError(f"{burn_in} is from no burn-in of cddmsl. Start from its weights with load_from.")
            if meta["iter"] > (meta["recipe"]["train_cfg.burn_in_iters"] or 0):
                raise InputError(f"{burn_in} is from the joint stage (step {meta['iter']}). Give its run's {BURN_IN}.")
            if changed := [key for key, value in self._origins().items() if meta["recipe"].get(key) != value]:
                raise InputError(f"{burn_in} was trained with other {changed[0]}: {meta['recipe'].get(changed[0])}.")
            if meta["iter"] != switch:
                self.logger.warning(f"{burn_in} had {meta['iter']} steps of burn-in; this config has {switch}.")
            self.train_loop.skip_to(switch)

    def load_checkpoint(self, filename: str, *_: Any, **__: Any) -> dict:
        """Load the detector strictly. The objectives' own weights are needed only to resume."""
        path, model = Path(filename), self.bare_model
        checkpoint = checkpoints.load_detector(path)
        stored = checkpoint["meta"]["dataset_meta"]["classes"]
        if [model.class_list.index(name) for name in stored] != list(range(len(model.classes))):
            raise InputError(
                f"{path} detects {', '.join(stored)}, but the config has {', '.join(model.classes)}. "
                "Give model.classes the checkpoint's classes, in its order."
            )
        Tensors.of(path, checkpoint).under("detector.").fill(model.detector)
        restart_average(self)
        self._has_loaded, self.loaded_meta = True, checkpoint["meta"]
        return checkpoint

    @dist.master_only
    def export(self, name: str, **meta: Any) -> None:
        """Save a small checkpoint with only what prediction needs."""
        meta |= self.checkpoint_meta()
        meta["cfg"] += '\nmodel["objectives"] = None\n'  # Their weights are not in this file.
        model = self.bare_model
        dtype = torch.float32 if name == BURN_IN else model.compute_type  # Training goes on from a burn-in.
        with averaged_weights(self):
            state = {f"detector.{key}": value for key, value in model.detector.state_as_trained(dtype).items()}
            checkpoints.save(self.settings.work_dir / name, state, meta)

    def checkpoint_meta(self) -> dict[str, Any]:
        return super().checkpoint_meta() | self._description

    @cached_property
    def _description(self) -> dict[str, Any]:
        settings = self.settings
        run = {"method": settings.method, "labelled": list(settings.labelled), "unlabelled": list(settings.unlabelled)}
        return {**detector_meta(self.cfg, settings.classes.names), "run": run}

    def recipe(self) -> dict[str, Any]:
        teacher = self.cfg.teacher if self.settings.teacher else None
        return {
            "model.classes": self.settings.classes.names,
            "model.objectives": self.cfg.model.get("objectives"),
            "unlabelled domains": list(self.settings.unlabelled),
            **{key: self.cfg.train_dataloader.dataset.get(key) for key in ("taught_share", "mosaic")},
            "teacher": teacher and {**teacher, "checkpoint": Path(teacher.get("checkpoint") or "").name},
            "input_size": self.cfg.get("input_size"),
            **self.bare_model.detector.recipe(),
            **self._origins(),
            **super().recipe(),
        }

    def _origins(self) -> dict[str, Any]:
        """What a burn-in is made of. Names stand for paths, so that data can move."""
        pretrained = Path(self.cfg.model.get("pretrained", "")).name
        return {"labelled sets": list(self.settings.labelled), "pretrained weights": pretrained}
