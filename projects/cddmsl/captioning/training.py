"""Mapper pre-training as a runner job, set up from a detector config's `mapper` section."""

import copy
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from mmengine import Config, dist
from mmengine.logging import print_log
from torch import Tensor
from torch.utils.data import Dataset

from cddmsl.captioning.captions import LABELS, Captioned, Captions, from_labels, read_captions
from cddmsl.captioning.clipcap import ClipCap
from cddmsl.captioning.embeddings import embed_images
from cddmsl.common import checkpoints
from cddmsl.common.cache import CacheEntry
from cddmsl.common.paths import data_path, written_whole
from cddmsl.common.tensors import fingerprint
from cddmsl.datasets.sampler import Draw
from cddmsl.datasets.sets import ImageSet
from cddmsl.engine.runner import NestedRunner
from cddmsl.engine.trial import STEPS_PER_STAGE, TEST_IMAGES
from cddmsl.models.cddmsl import CDDMSL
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


def train_mapper(
    cfg: Config, model: CDDMSL, sets: Mapping[str, ImageSet], out: Path, resume: bool = False, cached: bool = False
) -> None:
    """Train a mapper for `model`'s initial encoder, as a resolved detector config says, and save it as `out`.

    Args:
        sets: The labelled sets, if the captions are made of their labels.
        cached: Copy a mapper that an earlier run trained on the same inputs, and keep this one for later runs.
    """
    train, held_out, absent_images = _captions(cfg.mapper.captions, sets)
    job = copy.deepcopy(cfg.mapper)
    if cfg.get("trial"):
        train, held_out = (dict(list(part.items())[:TEST_IMAGES]) for part in (train, held_out))
        job.train_cfg.max_iters, job.train_dataloader.batch_size = STEPS_PER_STAGE, dist.get_world_size()
    print_log(
        f"Mapper: {sum(map(len, train.values())):,} captions of {len(train):,} images; {len(held_out)} images held "
        f"out; {absent_images} left out as absent from the disk.",
        "current",
    )
    model.load_pretrained()
    embeddings = embed_images(model, [*train, *held_out], cfg.train_dataloader.get("num_workers", 0))
    encoder = fingerprint(model.embedder("A mapper").backbone)
    size = {"embed_dim": embeddings.shape[1], "width": cfg.model.v2l.get("width", 768)}
    precision = cfg.model.get("precision", "auto")
    recipe = {
        **{key: value for key, value in job.items() if key != "captions"},
        "model": {**job.model, **size, "precision": precision},
        "randomness": cfg.randomness,
        "encoder": encoder,
    }
    # The embeddings stand for the pictures, so these may move.
    inputs = json.dumps([recipe, [*train.values()], [*held_out.values()]], sort_keys=True, default=str)
    entry = CacheEntry("mappers", inputs, model.compute_type, hashlib.sha256(embeddings.numpy().data).hexdigest())
    if cached and _copied(entry, out):
        print_log(f"The mapper is a copy of {entry.path}, which an earlier run trained in the same way.", "current")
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
    runner.train()
    losses = held_out_losses(runner.bare_model, CaptionDataset(held_out, embeddings[len(train) :]))
    if dist.is_main_process():
        meta = {"encoder": encoder, "language_model": runner.bare_model.language_model, **losses}
        checkpoints.save(out, mapper_weights.published_names(runner.bare_model.mapper), meta)
        if cached:
            entry.store(out.read_bytes())
    dist.barrier()
    runner.logger.info(
        f"Loss on held-out captions: {losses['right_image']:.3f} with the right image, {losses['wrong_image']:.3f} "
        f"with a wrong one. The mapper is {out}."
    )


def _copied(entry: CacheEntry, out: Path) -> bool:
    """Whether the main process had a sound file in its cache, and has copied it."""
    if content := dist.is_main_process() and entry.load(bytes):
        with written_whole(out) as partial:
            partial.write_bytes(content)
    return any(dist.all_gather_object(bool(content)))


class MapperRunner(NestedRunner):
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


def _captions(spec: Config, sets: Mapping[str, ImageSet]) -> Captions:
    if spec.path == LABELS:
        return from_labels(sets.values())
    return read_captions(data_path(spec.path), data_path(spec.images) if spec.get("images") else None)
