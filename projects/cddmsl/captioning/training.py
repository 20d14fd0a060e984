"""Mapper pre-training as a runner job, set up from a detector config's `mapper` section."""

import copy
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine import Config, dist
from mmengine.logging import MessageHub, MMLogger, print_log
from mmengine.registry import init_default_scope
from mmengine.visualization import Visualizer
from torch import Tensor
from torch.utils.data import Dataset

from cddmsl.captioning.captions import LABELS, Captioned, Captions, from_labels, read_captions
from cddmsl.captioning.clipcap import ClipCap
from cddmsl.captioning.embeddings import embed_images
from cddmsl.common import checkpoints
from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList
from cddmsl.common.paths import cache_folder, data_path
from cddmsl.common.precision import compute_type
from cddmsl.common.tensors import fingerprint
from cddmsl.common.terminal import take_over
from cddmsl.datasets.pairs import switched_on
from cddmsl.datasets.sampler import Draw
from cddmsl.datasets.sets import load_training_sets
from cddmsl.engine.launch import choose_device
from cddmsl.engine.runner import StepRunner
from cddmsl.engine.trial import STEPS_PER_STAGE, TEST_IMAGES
from cddmsl.experiment import checks
from cddmsl.models.language import mapper_weights

_LENGTH_GROUPS = 4
_SCORED_TOGETHER = 32


class CaptionDataset(Dataset):
    """One item for each caption. Row i of `embeddings` belongs to image i of `captioned`."""

    def __init__(self, captioned: Captioned, embeddings: Tensor) -> None:
        self.embeddings = embeddings
        self.items = [(row, text) for row, texts in enumerate(captioned.values()) for text in texts]
        # Batches of like length waste less on padding.
        lengths = np.array([len(text.split()) for _, text in self.items])
        self.groups = lengths.argsort(kind="stable").argsort() * _LENGTH_GROUPS // len(lengths)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, draw: Draw) -> dict:
        row, text = self.items[draw.item]
        return {"embedding": self.embeddings[row], "caption": text}


def provide_mapper(cfg: Config, out: Path) -> None:
    """Give a run its own mapper: one that any earlier run trained on the same inputs, or else a new one."""
    trial = bool(cfg.get("trial"))
    train_mapper(cfg, out, resume=not trial, cache=None if trial else cache_folder() / "mappers")


def train_mapper(cfg: Config, out: Path, resume: bool = False, cache: Path | None = None) -> None:
    """Train the mapper of a derived detector config and save it as `out`, by way of the folder `cache` if given."""
    if absent := checks.missing_encoder(cfg) + checks.missing_captions(cfg):
        raise InputError(*absent)
    init_default_scope("mmdet")
    train, held_out, absent_images = _captions(cfg)
    job = copy.deepcopy(cfg.mapper)
    if cfg.get("trial"):
        train, held_out = (dict(list(part.items())[:TEST_IMAGES]) for part in (train, held_out))
        job.train_cfg.max_iters, job.train_dataloader.batch_size = STEPS_PER_STAGE, dist.get_world_size()
    print_log(
        f"Mapper: {sum(map(len, train.values())):,} captions of {len(train):,} images; {len(held_out)} images held "
        f"out; {absent_images} left out as absent from the disk.",
        "current",
    )
    embeddings, encoder = _embeddings(cfg, [*train, *held_out])
    size = {"embed_dim": embeddings.shape[1], "width": cfg.model.v2l.get("width", 768)}
    precision = cfg.model.get("precision", "auto")
    recipe = {
        **{key: value for key, value in job.items() if key != "captions"},
        "model": {**job.model, **size, "precision": precision},
        "randomness": cfg.randomness,
        "encoder": encoder,
    }
    inputs = [recipe, str(compute_type(precision, choose_device())), [*train.values()], [*held_out.values()]]
    cached = cache and cache / f"{_digest(inputs, embeddings)}.pth"
    if cached and _copied(cached, out):
        print_log(f"The mapper is a copy of {cached}, which an earlier run trained in the same way.", "current")
        return

    settings = {
        "work_dir": str(out.with_suffix("")),
        "default_hooks": {name: cfg.default_hooks[name] for name in ("logger", "checkpoint")},
        **{key: cfg[key] for key in ("default_scope", "env_cfg", "log_processor", "log_level")},
        **{key: cfg.get(key) for key in ("trial", "resume_command")},
        "launcher": cfg.get("launcher", "none"),
        "model_wrapper_cfg": {"find_unused_parameters": False},
        "resume": resume,
        "experiment_name": "mapper",
    }
    runner = MapperRunner.from_cfg(Config(recipe | settings))
    runner.set_dataset(CaptionDataset(train, embeddings[: len(train)]))
    runner.claim_work_folder()
    runner.train()
    losses = held_out_losses(runner.bare_model, CaptionDataset(held_out, embeddings[len(train) :]))
    if dist.is_main_process():
        meta = {"encoder": encoder, "language_model": runner.bare_model.language_model, **losses}
        tensors = mapper_weights.published_names(runner.bare_model.mapper)
        checkpoints.save(out, tensors, meta)
        if cached:
            with suppress(InputError):  # The cache is optional.
                checkpoints.save(cached, tensors, meta)
    dist.barrier()
    runner.logger.info(
        f"Loss on held-out captions: {losses['right_image']:.3f} with the right image, {losses['wrong_image']:.3f} "
        f"with a wrong one. The mapper is {out}."
    )


def _digest(inputs: list, embeddings: Tensor) -> str:
    """The embeddings stand for the pictures, so these may move."""
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode())
    digest.update(embeddings.numpy().data)
    return digest.hexdigest()


def _copied(cached: Path, out: Path) -> bool:
    """Whether the main process had a sound file in its cache, and has copied it."""
    found = None
    if dist.is_main_process():
        with suppress(InputError):
            found = checkpoints.load(cached)
    if found:
        checkpoints.save(out, found["state_dict"], found["meta"])
    return any(dist.all_gather_object(bool(found)))


class MapperRunner(StepRunner):
    """Can run inside a detector's run, whose logger, message hub and visualiser stay MMEngine's current ones."""

    def build_logger(self, log_level: int | str = "INFO", *args: Any, **kwargs: Any) -> MMLogger:
        file = Path(self.log_dir, f"{self.timestamp}.log")
        return take_over(MMLogger(self.experiment_name, log_file=str(file), log_level=log_level, file_mode="a"))

    def build_message_hub(self, message_hub: dict | None = None) -> MessageHub:
        return MessageHub(self.experiment_name)

    def build_visualizer(self, visualizer: Any = None) -> Visualizer:
        return Visualizer(self.experiment_name, vis_backends=[dict(type="LocalVisBackend")], save_dir=self.log_dir)

    def stage(self) -> tuple[str, range]:
        return "Mapper", range(self.max_iters)

    def set_dataset(self, dataset: CaptionDataset) -> None:
        """The batch is rounded up, so that any number of processes can share it."""
        total = self._train_dataloader["batch_size"]
        self._train_dataloader.update(dataset=dataset, batch_size=total + -total % self.world_size)

    def recipe(self) -> dict:
        return {"the encoder": self.cfg.encoder, "the number of captions": len(self.train_dataloader.dataset)} | {
            f"mapper.{key}": value for key, value in super().recipe().items()
        }


@torch.no_grad()
def held_out_losses(model: ClipCap, captions: CaptionDataset) -> dict[str, float]:
    """Nats per token. A mapper that has learned more than the style of captions does better with the right image."""
    model.eval()
    embeddings = captions.embeddings.to(model.mapper.prefix_const.device)
    items = sorted(captions.items, key=lambda item: len(item[1]))
    batches = [items[start : start + _SCORED_TOGETHER] for start in range(0, len(items), _SCORED_TOGETHER)]
    losses = {}
    for name, shown in (("right_image", embeddings), ("wrong_image", embeddings.roll(len(embeddings) // 2, 0))):
        tokens = [model.token_losses(shown[[row for row, _ in b]], [text for _, text in b]) for b in batches]
        losses[name] = torch.cat(tokens).mean().item()
    return losses


def _captions(cfg: Config) -> Captions:
    spec = cfg.mapper.captions
    if spec.path != LABELS:
        return read_captions(data_path(spec.path), data_path(spec.images) if spec.get("images") else None)
    dataset = cfg.train_dataloader.dataset
    return from_labels(
        load_training_sets(switched_on(dataset.labelled), ClassList(dataset.classes, dataset.aliases)).values()
    )


def _embeddings(cfg: Config, images: list[Path]) -> tuple[Tensor, str]:
    """The images through the detector's initial encoder, and that encoder's fingerprint."""
    model = MODELS.build({**cfg.model, "objectives": None}).to(choose_device()).eval()
    model.load_pretrained()
    workers = cfg.train_dataloader.get("num_workers", 0)
    return embed_images(model, images, workers), fingerprint(model.detector.backbone)
