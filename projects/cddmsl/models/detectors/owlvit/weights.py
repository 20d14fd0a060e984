"""OWL-ViT and OWLv2 as transformers publishes them, on the hub or in a folder."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor
from torch.nn import functional as F

from cddmsl.common import hub
from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path
from cddmsl.common.tensors import listed

_ADVICE = "Or set model.pretrained to a folder with the model's config, weights and tokenizer."
_VISION_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("image_size", "patch_size", "hidden_act", "layer_norm_eps"),
)


def read_architecture(pretrained: str) -> dict[str, Any]:
    """The plain values from which `empty_model` is built."""
    from transformers import AutoConfig  # Slow to import, and the other detector does without it.

    config = hub.load(AutoConfig.from_pretrained, _source(pretrained), _ADVICE, trust_remote_code=False)
    if (family := config.model_type) not in ("owlvit", "owlv2"):
        raise InputError(f"{pretrained} holds no OWL-ViT or OWLv2 (its type is {family!r}). Correct model.pretrained.")
    return _architecture(config)


def empty_model(architecture: Mapping) -> Any:
    """transformers' model with unset weights, and next to no text tower."""
    from transformers.initialization import no_init_weights

    model = _model_class(architecture)
    text = {"hidden_size": architecture["embed_dim"], "num_hidden_layers": 0, "vocab_size": 1}
    text |= {"bos_token_id": None, "eos_token_id": None}
    with no_init_weights():
        return model(model.config_class(text_config=text, vision_config=dict(architecture["vision"])))


def read(pretrained: str, architecture: Mapping) -> tuple[Any, Any]:
    """transformers' whole model in fp32, and its tokenizer."""
    source = _source(pretrained)
    model, loading = hub.load_model(_model_class(architecture), source, _ADVICE, output_loading_info=True)
    if _architecture(model.config) != architecture:
        raise InputError(f"model.architecture does not describe {pretrained}. Set it to None.")
    if absent := sorted(loading["missing_keys"]):
        raise InputError(f"{pretrained} lacks {listed(absent)}. It is incomplete, or was saved without its heads.")
    return model, hub.load(hub.read_tokenizer, source, _ADVICE, config=model.config)


@torch.no_grad()
def embed_names(names: Sequence[str], templates: Sequence[str], model: Any, tokenizer: Any) -> Tensor:
    """(names, embed_dim) of unit length: the mean over the templates, in which `{}` stands for the name."""
    most = model.config.text_config.max_position_embeddings
    pieces = {name: tuple(tokenizer.tokenize(name)) for name in names}
    room = most - 2  # Between the start and end tokens.
    for one, other in combinations([name for name in names if len(pieces[name]) >= room], 2):
        if pieces[one] != pieces[other] and pieces[one][:room] == pieces[other][:room]:
            raise InputError(
                f"This model reads only {room} word pieces, in which {one!r} and {other!r} are the same. "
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


def _architecture(config: Any) -> dict[str, Any]:
    vision = {key: getattr(config.vision_config, key) for key in _VISION_KEYS}
    return {"family": config.model_type, "embed_dim": config.text_config.hidden_size, "vision": vision}


def _model_class(architecture: Mapping) -> Any:
    from transformers import Owlv2ForObjectDetection, OwlViTForObjectDetection

    return Owlv2ForObjectDetection if architecture["family"] == "owlv2" else OwlViTForObjectDetection


def _source(pretrained: str) -> str:
    if not isinstance(pretrained, str):
        raise InputError(f"model.pretrained is {pretrained!r}. Give a name on the hub, or a folder.")
    folder = data_path(pretrained)
    return str(folder) if folder.exists() else pretrained
