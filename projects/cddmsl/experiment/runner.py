"""The runner of detector configs, for this project's tools and MMDetection's alike."""

import copy
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, dist
from mmengine.registry import RUNNERS  # MMDetection's train.py looks in this one, and its own falls back on it.
from torch import nn

from cddmsl.captioning.training import provide_mapper
from cddmsl.common import checkpoints
from cddmsl.common.config_text import VerbatimConfig
from cddmsl.common.errors import InputError
from cddmsl.common.tensors import Tensors
from cddmsl.datasets.pairs import DOMAIN_KEYS, switched_on
from cddmsl.engine.averaging import averaged_weights, restart_average
from cddmsl.engine.runner import StepRunner
from cddmsl.evaluation.metric import DomainMetric
from cddmsl.evaluation.results import START
from cddmsl.evaluation.storing import SCORES, Destination, make_room
from cddmsl.experiment import checks
from cddmsl.experiment.exports import BEST, BURN_IN, FINAL, ExportHook
from cddmsl.experiment.hooks import JointTeacherHook
from cddmsl.experiment.scoring import destination_of, weights_digest
from cddmsl.experiment.settings import derive, own_mapper, uses_own_mapper, uses_teacher
from cddmsl.experiment.start import StartScoreHook
from cddmsl.teaching.hook import TeacherHook


def detector_meta(cfg: Config, classes: Sequence[str]) -> dict[str, Any]:
    """What predicting needs: the config's text for MMDetection's APIs, and plain dicts for ours."""
    return {
        "cfg": VerbatimConfig.of(cfg).pretty_text,
        "dataset_meta": {"classes": tuple(classes)},
        "model": cfg.model,
        "test_pipeline": cfg.test_dataloader.dataset.pipeline,
    }


@RUNNERS.register_module()
class CDDMSLRunner(StepRunner):
    exports = (BURN_IN, BEST, FINAL)

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> "CDDMSLRunner":
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        derive(cfg)
        return super().from_cfg(cfg)

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        own: dict[str, Any] = {"exports": ExportHook()}
        if self.cfg.get("score_start", True):
            own["start"] = StartScoreHook()
        if getattr(self.bare_model, "teacher", None):
            own["teacher"] = JointTeacherHook(self.bare_model.teacher_momentum)
        if uses_teacher(self.cfg):
            own["labels"] = TeacherHook(self.cfg)
        super().register_default_hooks({**own, **(hooks or {})})

    def train(self) -> nn.Module:
        checks.require_training_files(self.cfg)
        self.check_data()
        for name in switched_on(self.cfg.get("validation")):
            if not (self.cfg.val_dataloader and name in self.cfg.val_dataloader.dataset.domains):
                self.logger.warning(f"validation.{name} is skipped: it is absent, or no labelled set has that name.")
        self.claim_work_folder()
        with self._lock:
            if uses_own_mapper(self.cfg):
                with torch.random.fork_rng(devices=[]):
                    provide_mapper(self.cfg, mapper := own_mapper(self.cfg))
                self.bare_model.v2l.checkpoint = self.cfg.model.v2l.checkpoint = str(mapper)
            model = super().train()
        # A test that follows scores the weights as they were saved, not those of `load_from`.
        detector, work_dir = self.bare_model.detector, Path(self.work_dir)
        detector.load_state_dict(detector.state_as_trained(self.bare_model.compute_type))
        self._has_loaded, self._load_from = True, str(work_dir / FINAL)
        self._loaded_meta = self.checkpoint_meta()
        if dist.is_main_process():
            make_room(work_dir, work_dir / SCORES / "earlier", self._tested_run())
        return model

    def stage(self) -> tuple[str, range]:
        switch = self.train_loop.burn_in_iters
        if self.iter < switch:
            return "Burn-in", range(switch)
        return "Joint stage" if self.bare_model.objectives else "Training", range(switch, self.max_iters)

    def check_data(self) -> None:
        training = self.train_dataloader.dataset.images
        test_sets = dict(self.test_dataloader.dataset.sets) if self.can_test() else {}
        if self._val_loop:
            test_sets |= {f"val {name}": image_set for name, image_set in self.val_dataloader.dataset.sets.items()}
        if problems := checks.leaks(training, test_sets):
            raise InputError(*problems)

    def can_test(self) -> bool:
        """Whether any test domain is on the disk. The others are named and switched off."""
        if isinstance(self._test_loop, dict):
            domains = self._test_dataloader.dataset.domains
            for name, lines in checks.absent_domains(self.cfg).items():
                if domains[name]:
                    self.logger.warning(f"The test domain {name} is skipped. {' '.join(lines)}")
                    domains[name] = None
            return any(domains.values())
        return self._test_loop is not None

    def test(self) -> dict:
        if not (self._has_loaded or self._load_from):
            raise InputError("There is no checkpoint to test. Set load_from.")
        self._prepare_test()
        self._record_scores(destination_of(Path(self._load_from), self.cfg), self._tested_run())
        with closing(self.progress):
            scores = super().test()
        self.logger.info(f"The scores are in {self.scores_folder()}.")
        dist.barrier()  # MMDetection's tools exit now, without `exit_together`.
        return scores

    def test_start(self) -> dict:
        """Score the detector that training would start from."""
        self._load_from = self._load_from or self.cfg.get("from_burn_in")
        self._prepare_test()
        if not self._has_loaded:
            self._init_model_weights()
        self.call_hook("before_run")
        scores = self.score_start(displace=False)
        self.call_hook("after_run")
        return scores

    def score_start(self, displace: bool = True) -> dict:
        """Score the present weights into the folder `start`, and leave the random numbers as they were."""
        weights = self._load_from or self.cfg.get("from_burn_in")
        self.logger.info(f"Scoring the starting point: {weights or 'the untrained detector'}.")
        run = {"method": "Start", "labelled": [], "unlabelled": [], "trial": bool(self.cfg.get("trial"))}
        destination = Destination(Path(self.work_dir, START), Path(self.work_dir, SCORES, START), displace)
        self._record_scores(destination, run | self._provenance(weights))
        with closing(self.progress), torch.random.fork_rng(devices=[]):  # A loader draws a seed from the generator.
            return self.test_loop.run()

    def _prepare_test(self) -> None:
        if not self.can_test():
            absent = [line for lines in checks.absent_domains(self.cfg).values() for line in lines]
            raise InputError(*absent or ["The config has no test domain. Add one with --test NAME=SET."])
        self.load_or_resume()

    def _tested_run(self) -> dict[str, Any]:
        meta = self._loaded_meta
        # The checkpoint knows best how it was trained. A converted one does not, and is named after its file.
        run = meta.get("run") or {"method": Path(self._load_from).stem, "labelled": [], "unlabelled": []}
        return {**run, "trial": bool(meta.get("trial")), **self._provenance(self._load_from)}

    def _provenance(self, checkpoint: str | None) -> dict[str, Any]:
        return {
            "config": str(self.cfg.filename or ""),
            "checkpoint": checkpoint and str(Path(checkpoint).absolute()),
            "weights": weights_digest(self.bare_model.detector),
        }

    def _record_scores(self, destination: Destination, run: dict) -> None:
        """Tell the metric where its next scores go, and whose they are."""
        for metric in self._domain_metrics():
            metric.destination, metric.run = destination, run

    def _domain_metrics(self) -> list[DomainMetric]:
        return [metric for metric in self.test_evaluator.metrics if isinstance(metric, DomainMetric)]

    def scores_folder(self) -> Path | None:
        """Where the last test's scores went. Only the main process knows."""
        return next((metric.stored_in for metric in self._domain_metrics()), None)

    def load_or_resume(self) -> None:
        super().load_or_resume()
        if (burn_in := self.cfg.get("from_burn_in")) and not self._has_loaded:
            meta, switch = self.load_checkpoint(burn_in)["meta"], self.train_loop.burn_in_iters
            if "recipe" not in meta:
                raise InputError(f"{burn_in} is from no burn-in of cddmsl. Start from its weights with load_from.")
            if meta["iter"] > (meta["recipe"]["train_cfg.burn_in_iters"] or 0):
                raise InputError(f"{burn_in} is from the joint stage (step {meta['iter']}). Give its run's {BURN_IN}.")
            if changed := [key for key, value in self._origins().items() if meta["recipe"].get(key) != value]:
                raise InputError(f"{burn_in} was trained with other {changed[0]}: {meta['recipe'].get(changed[0])}.")
            if meta.get("iter") != switch:
                self.logger.warning(f"{burn_in} had {meta.get('iter')} steps of burn-in; this config has {switch}.")
            self.train_loop.skip_to(switch)

    def memory_advice(self, images_per_pass: int) -> str:
        if images_per_pass > 1:
            return f"Add `--cfg-options train_cfg.images_per_pass={images_per_pass // 2}`; the results stay the same."
        if not self.cfg.model.get("backbone", {}).get("with_cp", True if "backbone" not in self.cfg.model else False):
            return "Add `--cfg-options model.backbone.with_cp=True`; the results stay the same."
        return self.bare_model.detector.memory_advice

    @dist.master_only
    def export(self, name: str, **meta: Any) -> None:
        meta |= self.checkpoint_meta()
        meta["cfg"] += '\nmodel["objectives"] = None\n'  # Their weights are not in this file.
        model = self.bare_model
        dtype = torch.float32 if name == BURN_IN else model.compute_type  # Training goes on from a burn-in.
        with averaged_weights(self):
            state = {f"detector.{key}": value for key, value in model.detector.state_as_trained(dtype).items()}
            checkpoints.save(Path(self.work_dir, name), state, meta)

    def _origins(self) -> dict[str, Any]:
        """What a burn-in is made of. Names stand for paths, so that data can move."""
        return {
            "labelled sets": list(switched_on(self.cfg.train_dataloader.dataset.labelled)),
            "pretrained weights": Path(self.cfg.model.get("pretrained", "")).name,
        }

    def _teacher(self) -> dict[str, Any] | None:
        if not uses_teacher(self.cfg):
            return None
        return {**self.cfg.teacher, "checkpoint": Path(self.cfg.teacher.get("checkpoint") or "").name}

    def recipe(self) -> dict[str, Any]:
        return {
            "model.classes": self.bare_model.classes,
            "model.objectives": self.cfg.model.get("objectives"),
            "unlabelled domains": self._description["run"]["unlabelled"],
            **{key: self.cfg.train_dataloader.dataset.get(key) for key in ("taught_share", "mosaic")},
            "teacher": self._teacher(),
            "input_size": self.cfg.get("input_size"),
            **self.bare_model.detector.recipe(),
            **self._origins(),
            **super().recipe(),
        }

    def checkpoint_meta(self) -> dict[str, Any]:
        return super().checkpoint_meta() | self._description

    @cached_property
    def _description(self) -> dict[str, Any]:
        dataset = self.cfg.train_dataloader.dataset
        run = {
            "method": self.cfg.get("method") or Path(self.cfg.filename or "run").stem,
            "labelled": list(switched_on(dataset.labelled)),
            "unlabelled": list(dict.fromkeys(name for key in DOMAIN_KEYS for name in switched_on(dataset.get(key)))),
        }
        return {**detector_meta(self.cfg, self.bare_model.classes), "run": run}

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
        self._has_loaded, self._loaded_meta = True, checkpoint["meta"]
        return checkpoint
