"""The frozen encoder's embeddings of the captioned images, computed once."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from mmengine import dist
from mmengine.logging import print_log
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cddmsl.datasets.images import decode
from cddmsl.errors import InputError
from cddmsl.models.cddmsl import CDDMSL
from cddmsl.models.precision import autocast
from cddmsl.models.views import centre_square
from cddmsl.paths import cache_folder, written_whole
from cddmsl.weights.files import fingerprint, open_weights


class _Squares(Dataset):
    def __init__(self, images: Sequence[Path], size: int) -> None:
        self.images, self.size = images, size

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Tensor:
        return centre_square(torch.from_numpy(decode(self.images[index])).permute(2, 0, 1).float(), self.size)


def embed_images(model: CDDMSL, images: Sequence[Path], workers: int) -> Tensor:
    """(images, embed_dim) on the CPU. Processes share the work, and a cache notices changed files and weights."""
    rank, processes = dist.get_dist_info()
    own = images[rank::processes]
    identity = [fingerprint(model.detector.encoder), model.compute_type]
    identity += [(image, (stat := image.stat()).st_size, stat.st_mtime_ns) for image in own]
    file = cache_folder() / "embeddings" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.pth"
    try:
        embeddings = open_weights(file)
        print_log(f"The embeddings of {len(own):,} images come from {file}.", "current")
    except InputError:
        print_log(f"Embedding {len(own):,} images.", "current")
        embeddings = _embed(model, own, workers)
        with suppress(OSError, RuntimeError), written_whole(file) as partial:  # The cache is optional.
            torch.save(embeddings, partial)
    merged = torch.empty(len(images), embeddings.shape[1])
    for start, share in enumerate(dist.all_gather_object(embeddings)):
        merged[start::processes] = share
    return merged


@torch.no_grad()
def _embed(model: CDDMSL, images: Sequence[Path], workers: int) -> Tensor:
    encoder = model.detector.encoder
    batches = [torch.empty(0, encoder.embed_dim)]
    size = 8 if model.device.type == "cpu" else 128
    for squares in DataLoader(_Squares(images, encoder.input_size), size, num_workers=workers):
        inputs = model.data_preprocessor({"inputs": squares, "data_samples": None})["inputs"]
        with autocast(model.precision, model.device):
            batches.append(encoder.embed(inputs).cpu())
    return torch.cat(batches)
