"""The frozen encoder's embeddings of the captioned images, computed once."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from mmengine.logging import print_log
from torch import Tensor
from torch.utils.data import DataLoader

from cddmsl.common.cache import CacheEntry, file_stamp
from cddmsl.common.precision import autocast
from cddmsl.common.tensors import fingerprint
from cddmsl.datasets.images import decode
from cddmsl.models.cddmsl import CDDMSL
from cddmsl.models.views import centre_square


def embed_images(model: CDDMSL, images: Sequence[Path], workers: int) -> Tensor:
    """(images, embed_dim) on the CPU. Processes share the work, and a cache notices changed files and weights."""
    encoder, stamps = model.detector.backbone, [(image, file_stamp(image)) for image in images]
    entry = CacheEntry("embeddings", fingerprint(encoder), model.compute_type, stamps)
    # The main process decides for all, since other machines may have other caches.
    cached = [entry.load(bytearray) if dist.is_main_process() else None]
    dist.broadcast_object_list(cached)
    if cached[0]:
        print_log(f"The embeddings of {len(images):,} images come from {entry.path}.", "current")
        return torch.frombuffer(cached[0], dtype=torch.float32).view(len(images), -1)
    print_log(f"Embedding {len(images):,} images.", "current")
    embeddings = _embed(model, images, workers)
    if dist.is_main_process():
        entry.store(embeddings.numpy().data)
    return embeddings


def _squares(images: Sequence[Path], size: int) -> Tensor:
    return torch.stack([centre_square(torch.from_numpy(decode(own)).permute(2, 0, 1).float(), size) for own in images])


@torch.no_grad()
def _embed(model: CDDMSL, images: Sequence[Path], workers: int) -> Tensor:
    """The processes gather after each batch, so a fast one never waits long enough to time out."""
    encoder, (rank, processes) = model.detector.backbone, dist.get_dist_info()
    size = 8 if model.device.type == "cpu" else 128
    batches: Any = [images[start : start + size] for start in range(0, len(images), size)]  # A list is a data set.
    read = partial(_squares, size=encoder.input_size)
    loader = DataLoader(batches[rank::processes], batch_size=None, num_workers=workers, collate_fn=read)
    parts = []
    for _, squares in zip_longest(batches[::processes], loader):
        own = torch.empty(0, encoder.embed_dim)
        if squares is not None:
            inputs = model.data_preprocessor({"inputs": squares, "data_samples": None})["inputs"]
            with autocast(model.precision, model.device):
                own = encoder.embed(inputs).float().cpu()
        parts += dist.all_gather_object(own)
    return torch.cat(parts)
