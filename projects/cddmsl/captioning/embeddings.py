"""The frozen encoder's embeddings of the captioned images, computed once."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import torch
from mmengine import dist
from mmengine.logging import print_log
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Dataset

from cddmsl.common.errors import InputError
from cddmsl.common.paths import cache_folder, written_whole
from cddmsl.common.precision import autocast
from cddmsl.common.tensors import fingerprint, open_weights
from cddmsl.datasets.images import decode
from cddmsl.models.cddmsl import CDDMSL
from cddmsl.models.views import centre_square


class _Squares(Dataset):
    def __init__(self, images: Sequence[Path], size: int) -> None:
        self.images, self.size = images, size

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Tensor:
        return centre_square(torch.from_numpy(decode(self.images[index])).permute(2, 0, 1).float(), self.size)


def embed_images(model: CDDMSL, images: Sequence[Path], workers: int) -> Tensor:
    """(images, embed_dim) on the CPU. Processes share the work, and a cache notices changed files and weights."""
    identity = [fingerprint(model.detector.backbone), model.compute_type]
    identity += [(image, (stat := image.stat()).st_size, stat.st_mtime_ns) for image in images]
    file = cache_folder() / "embeddings" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.pth"
    cached = [None]
    if dist.is_main_process():  # It decides for all, since other machines may have other caches.
        with suppress(InputError):
            cached = [open_weights(file)]
    dist.broadcast_object_list(cached)
    if cached[0] is not None:
        print_log(f"The embeddings of {len(images):,} images come from {file}.", "current")
        return cached[0]
    print_log(f"Embedding {len(images):,} images.", "current")
    embeddings = _embed(model, images, workers)
    if dist.is_main_process():
        with suppress(OSError, RuntimeError), written_whole(file) as partial:  # The cache is optional.
            torch.save(embeddings, partial)
    return embeddings


@torch.no_grad()
def _embed(model: CDDMSL, images: Sequence[Path], workers: int) -> Tensor:
    """The processes gather after each batch, so a fast one never waits long enough to time out."""
    encoder, (rank, processes) = model.detector.backbone, dist.get_dist_info()
    batches = list(BatchSampler(range(len(images)), 8 if model.device.type == "cpu" else 128, drop_last=False))
    loader = DataLoader(
        _Squares(images, encoder.input_size), batch_sampler=batches[rank::processes], num_workers=workers
    )
    parts = []
    for _, squares in zip_longest(batches[::processes], loader):
        own = torch.empty(0, encoder.embed_dim)
        if squares is not None:
            inputs = model.data_preprocessor({"inputs": squares, "data_samples": None})["inputs"]
            with autocast(model.precision, model.device):
                own = encoder.embed(inputs).float().cpu()
        parts += dist.all_gather_object(own)
    return torch.cat(parts)
