"""The paper's vision-to-language module."""

import torch
from mmdet.registry import MODELS
from torch import Tensor

from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path
from cddmsl.common.precision import freeze
from cddmsl.common.tensors import fingerprint
from cddmsl.models.detector import ImageEncoder
from cddmsl.models.language import mapper_weights
from cddmsl.models.language.mapper import Mapper


@MODELS.register_module()
class V2LNeck:
    """Describes embeddings with a frozen mapper, through which gradients pass.

    It is no `nn.Module`, which keeps the mapper out of checkpoints and away from the optimiser.

    Args:
        checkpoint: A ClipCap file or the output of `cddmsl train-mapper`. It also sets the mapper's size.
        width: The width of a description, which is GPT-2's.
    """

    mapper: Mapper

    def __init__(self, checkpoint: str | None = None, width: int = 768) -> None:
        self.checkpoint, self.width = checkpoint, width

    def load(self, encoder: ImageEncoder, device: torch.device, dtype: torch.dtype) -> None:
        if not self.checkpoint:
            raise InputError("model.v2l.checkpoint names no mapper. Train one with `cddmsl train-mapper CONFIG`.")
        path = data_path(self.checkpoint)
        self.mapper = mapper_weights.read(path, encoder.embed_dim, fingerprint(encoder)).to(device)
        if (width := self.mapper.prefix_const.shape[1]) != self.width:
            raise InputError(f"{path} gives descriptions of {width} values. Set model.v2l.width={width}.")
        freeze(self.mapper, dtype)

    def __call__(self, embeddings: Tensor) -> Tensor:
        """(N, embed_dim), not normalised -> (N, width): the mapper's last output token."""
        return self.mapper(embeddings, last=1)[:, 0]
