"""Published models, by their name on the hub or as a folder. `advice` tells the user what to do without a network."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from huggingface_hub import constants
from safetensors import SafetensorError

from cddmsl.common.errors import InputError

T = TypeVar("T")


def load(loader: Callable[..., T], name: str, advice: str, **options: Any) -> T:
    """Call one of the hub's loaders."""
    try:
        return _cache_first(loader, name, **options)
    except (OSError, ValueError, RuntimeError, TypeError, SafetensorError) as error:
        raise InputError(
            f"{name} could not be loaded ({type(error).__name__}). Check the name and connect to the internet. {advice}"
        ) from error


def load_model(model_class: Any, name: str, advice: str, **options: Any) -> Any:
    """A transformers model in fp32. Only downloads show a bar."""
    from transformers.utils import logging  # Slow to import, and many commands do without.

    before = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        return load(model_class.from_pretrained, name, advice, dtype="float32", **options)
    finally:
        logging.set_tqdm_hook(before)


def read_tokenizer(name: str, **options: Any) -> Any:
    """A loader for `load`."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    # Without the vocabulary's files, transformers makes a tokenizer to which all words are the same.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise FileNotFoundError(f"{name} has no vocabulary")
    return tokenizer


def _cache_first(loader: Callable[..., T], name: str, **options: Any) -> T:
    """By itself a loader would ask the network first, and wait for minutes without one."""
    # With `local_files_only` alone, the hub's client still makes one request, which takes seconds to fail.
    offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        with suppress(OSError, ValueError):  # A file is not in the cache.
            return loader(name, local_files_only=True, **options)
    finally:
        constants.HF_HUB_OFFLINE = offline
    return loader(name, **options)
