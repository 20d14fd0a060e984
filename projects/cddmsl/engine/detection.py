"""The runner of detector configs, for this project's tools and MMDetection's alike."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import RUNNERS  # MMDetection's train.py looks in this one, and its own falls back on it.
from torch import nn

from cddmsl.engine import checkpoints, preflight
from cddmsl.engine.config import derive
from cddmsl.engine.runner import StepRunner
from cddmsl.errors import InputError
from cddmsl.weights.files import Tensors


def detector_meta(cfg: Config, classes: Sequence[str]) -> dict[str, Any]:
    """What predicting needs: the config's text for MMDetection's APIs, and plain dicts for ours."""
    return {
        "cfg": cfg.pretty_text,
        "dataset_meta": {"classes": tuple(classes)},
        "model": cfg.model,
        "test_pipeline": cfg.test_dataloader.dataset.pipeline,
    }


@RUNNERS.register_module()
class CDDMSLRunner(StepRunner):
    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> "CDDMSLRunner":
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        derive(cfg)
        return super().from_cfg(cfg)

    def train(self) -> nn.Module:
        preflight.require_training_files(self.cfg)
        self.check_data()
        self.refuse_to_overwrite()
        model = super().train()
        self._has_loaded = True  # A test that follows must score these weights, not those of `load_from`.
        return model

    def check_data(self) -> None:
        training = self.train_dataloader.dataset.images
        test_sets = dict(self.test_dataloader.dataset.sets) if self.can_test() else {}
        if self._val_loop:
            test_sets |= {f"val {name}": image_set for name, image_set in self.val_dataloader.dataset.sets.items()}
        if problems := preflight.leaks(training, test_sets):
            raise InputError(*problems)

    def can_test(self) -> bool:
        """Whether any test domain is on the disk. The others are named and switched off."""
        if isinstance(self._test_loop, dict):
            domains = self._test_dataloader.dataset.domains
            for name, lines in preflight.absent_domains(self.cfg).items():
                if domains[name]:
                    self.logger.warning(f"The test domain {name} is skipped. {' '.join(lines)}")
                    domains[name] = None
            return any(domains.values())
        return self._test_loop is not None

    def test(self) -> dict:
        if not (self._has_loaded or self._load_from):
            raise InputError("There is no checkpoint to test. Set load_from.")
        if not self.can_test():
            absent = [line for lines in preflight.absent_domains(self.cfg).values() for line in lines]
            raise InputError(*absent or ["The config has no test domain. Add one with --test NAME=SET."])
        self._resume = False  # A config dumped by a resumed run says `resume=True`.
        return super().test()

    def recipe(self) -> dict[str, Any]:
        return {"model.classes": self.bare_model.classes, **super().recipe()}

    def checkpoint_meta(self) -> dict[str, Any]:
        return super().checkpoint_meta() | detector_meta(self.cfg, self.bare_model.classes)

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
        self._has_loaded = True
        return checkpoint
