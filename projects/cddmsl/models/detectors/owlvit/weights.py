"""OWL-ViT and OWLv2 as transformers publishes them, on the hub or in a folder."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import torch
from mmengine.logging import print_log
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional as F

from cddmsl.common.errors import InputError
from cddmsl.common.hub import cache_first, load_model, load_tokenizer
from cddmsl.common.paths import data_path
from cddmsl.common.tensors import listed

FAMILIES = ("owlvit", "owlv2")
_VISION_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("image_size", "patch_size", "hidden_act", "layer_norm_eps"),
)


def is_hub_name(pretrained: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", pretrained))


def read_architecture(pretrained: str) -> dict[str, Any]:
    """The plain values from which `OwlEncoder` is built."""
    from transformers import PretrainedConfig  # Slow to import, and the other detector does without it.

    with _opened(pretrained) as source:
        settings, _ = cache_first(PretrainedConfig.get_config_dict, source)
    if (family := settings.get("model_type")) not in FAMILIES:
        raise InputError(f"{pretrained} holds no OWL-ViT or OWLv2 (its type is {family!r}). Correct model.pretrained.")
    config = model_class(family).config_class.from_dict(settings)
    vision = {key: getattr(config.vision_config, key) for key in _VISION_KEYS}
    return {"family": family, "embed_dim": config.text_config.hidden_size, "vision": vision}


def model_class(family: str) -> Any:
    import transformers

    return transformers.Owlv2ForObjectDetection if family == "owlv2" else transformers.OwlViTForObjectDetection


def read(pretrained: str, architecture: Mapping) -> Any:
    """transformers' whole model, in fp32."""
    if read_architecture(pretrained) != architecture:
        raise InputError(f"model.architecture does not describe {pretrained}. Set it to None.")
    with _opened(pretrained) as source:
        model, found = load_model(model_class(architecture["family"]), source, output_loading_info=True)
    if absent := sorted(found["missing_keys"]):
        raise InputError(f"{pretrained} lacks {listed(absent)}. It is incomplete, or was saved without its heads.")
    return model


@torch.no_grad()
def embed_names(names: Sequence[str], templates: Sequence[str], pretrained: str, model: Any) -> Tensor:
    """(names, embed_dim) of unit length: the mean over the templates, in which `{}` stands for the name."""
    with _opened(pretrained) as source:
        tokenizer = load_tokenizer(source)
    most = model.config.text_config.max_position_embeddings
    pieces = {name: tuple(tokenizer.tokenize(name)) for name in names}
    room = most - 2  # Between the start and end tokens.
    for one, other in combinations([name for name in names if len(pieces[name]) >= room], 2):
        if pieces[one] != pieces[other] and pieces[one][:room] == pieces[other][:room]:
            raise InputError(
                f"{pretrained} reads only {room} word pieces, in which {one!r} and {other!r} are the same. "
                "Give these classes shorter words in model.descriptions."
            )
    if long := [name for name in names if len(pieces[name]) > room]:
        print_log(f"This model reads only the first {room} word pieces of {listed(map(repr, long))}.", "current")
    prompts = [(template.replace("{}", name), name) for name in names for template in templates]
    # A long name stands alone, since the template would push its end out.
    texts = [prompt if len(tokenizer.tokenize(prompt)) <= room else name for prompt, name in prompts]
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=most, return_tensors="pt")
    features = model.base_model.get_text_features(tokens["input_ids"], tokens["attention_mask"]).pooler_output
    return F.normalize(F.normalize(features).unflatten(0, (len(names), -1)).mean(1))


@contextmanager
def _opened(pretrained: str) -> Iterator[str]:
    if not isinstance(pretrained, str):
        raise InputError(f"model.pretrained is {pretrained!r}. Give a name on the hub, or a folder.")
    folder = data_path(pretrained)
    try:
        yield str(folder) if folder.exists() else pretrained
    except (OSError, ValueError, RuntimeError, TypeError, SafetensorError) as error:
        raise InputError(
            f"{pretrained} could not be loaded ({type(error).__name__}). Check the name and connect to the internet, "
            "or set model.pretrained to a folder with the model's config, weights and tokenizer."
        ) from error
