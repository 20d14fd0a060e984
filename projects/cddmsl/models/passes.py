"""A training step whose batch is split into passes, with the gradient of the whole batch."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from torch import Tensor, nn

from cddmsl.models.cddmsl import CDDMSL, Rows


def train_in_passes(wrapped: Any, data: dict, optimiser: OptimWrapper, images_per_pass: int) -> dict[str, Tensor]:
    """What `train_step` does, holding the activations of only `images_per_pass` images at a time."""
    model: CDDMSL = wrapped.module if is_model_wrapper(wrapped) else wrapped
    batch = model.data_preprocessor(data, training=True)  # As a whole, so that the padding is that of one pass.
    total = len(batch["inputs"])
    pieces = [_sliced(batch, slice(start, start + images_per_pass)) for start in range(0, total, images_per_pass)]
    batch_losses, gradients = _row_gradients(model, pieces)

    logged: dict[str, Any] = defaultdict(float, batch_losses)
    for piece, gradient in zip(pieces, gradients, strict=True):
        defers_sync = piece is not pieces[-1] and isinstance(wrapped, nn.parallel.DistributedDataParallel)
        with wrapped.no_sync() if defers_sync else nullcontext():
            losses, rows = wrapped(**piece, mode="terms")
            share = len(piece["inputs"]) / total
            optimiser.backward(share * sum(losses.values()) + sum((rows[key] * gradient[key]).sum() for key in rows))
        for name, loss in losses.items():
            logged[name] += share * loss.detach()
    optimiser.step()
    optimiser.zero_grad()
    return {"loss": sum(logged.values()), **logged}


def _row_gradients(model: CDDMSL, pieces: list[dict]) -> tuple[dict[str, Tensor], list[Rows]]:
    """The losses that compare images, and their gradient at each piece's rows, found without the model's graph."""
    if not model.compares_images:
        return {}, [{} for _ in pieces]
    with torch.no_grad():
        found = [model(**piece, mode="rows") for piece in pieces]
    leaves = [{key: rows.requires_grad_() for key, rows in own.items()} for own in found]
    losses = model.batch_losses({key: torch.cat([own[key] for own in leaves]) for key in leaves[0]})
    for loss in losses.values():
        loss.backward()
    gradients = [{key: rows.grad for key, rows in own.items()} for own in leaves]
    return {name: loss.detach() for name, loss in losses.items()}, gradients


def _sliced(batch: Mapping, span: slice) -> dict:
    return {key: _sliced(value, span) if isinstance(value, Mapping) else value[span] for key, value in batch.items()}
