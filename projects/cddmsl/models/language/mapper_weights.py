"""Mapper files: ClipCap's own, and those of `cddmsl train-mapper`, which use its tensor names."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from cddmsl.common.errors import InputError
from cddmsl.common.tensors import Tensors, open_weights
from cddmsl.models.language.mapper import Mapper

_PREFIX = "clip_project."
_OWN_LAYERS, _PUBLISHED_LAYERS = "layers.", "transformer.layers."


def published_names(mapper: Mapper) -> dict[str, Tensor]:
    return {_PREFIX + k.replace(_OWN_LAYERS, _PUBLISHED_LAYERS): v for k, v in mapper.state_dict().items()}


def read(path: Path, embed_dim: int, encoder_fingerprint: str | None = None) -> Mapper:
    """The mapper in `path`, sized by its tensors. GPT-2's tensors in the file are not used."""
    content = open_weights(path)
    tensors = Tensors.of(path, content).under(_PREFIX)
    retrain = "Train one for this encoder with `cddmsl train-mapper CONFIG`."
    if tensors.under("model.").names():
        raise InputError(f"{path} holds ClipCap's MLP mapper, and CDDMSL needs the transformer one. {retrain}")
    (outputs, inputs), (prefix_tokens, width) = tensors["linear.weight"].shape, tensors["prefix_const"].shape
    if inputs != embed_dim:
        raise InputError(f"{path} takes embeddings of {inputs} values, but this encoder gives {embed_dim}. {retrain}")
    meta: Mapping = content.get("meta", {})
    if encoder_fingerprint and meta.get("encoder", encoder_fingerprint) != encoder_fingerprint:
        raise InputError(f"{path} was trained on another encoder than model.pretrained. {retrain}")
    mapper = Mapper(embed_dim, width, outputs // width, prefix_tokens, max(tensors.count(_PUBLISHED_LAYERS), 1))
    tensors.fill(mapper, {own: tensors[own.replace(_OWN_LAYERS, _PUBLISHED_LAYERS)] for own in mapper.state_dict()})
    return mapper
