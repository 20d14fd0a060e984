"""Published models, from the hub's cache where it has them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from huggingface_hub import constants

T = TypeVar("T")


def cache_first(load: Callable[..., T], *names: str, **options: Any) -> T:
    """Call one of the hub's loaders. By itself it would ask the network first, and wait for minutes without one."""
    # With `local_files_only` alone, the hub's client still makes one request, which takes seconds to fail.
    offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        with suppress(OSError, ValueError):  # A file is not in the cache.
            return load(*names, local_files_only=True, **options)
    finally:
        constants.HF_HUB_OFFLINE = offline
    return load(*names, **options)


def load_model(model_class: Any, name: str, **options: Any) -> Any:
    """A transformers model in fp32, from the hub or a folder. Only downloads show a bar."""
    from transformers.utils import logging  # Slow to import, and many commands do without.

    before = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        return cache_first(model_class.from_pretrained, name, dtype="float32", **options)
    finally:
        logging.set_tqdm_hook(before)


def load_tokenizer(name: str) -> Any:
    return cache_first(_tokenizer_with_words, name)


def _tokenizer_with_words(name: str, **options: Any) -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    # Without the vocabulary's files, transformers makes a tokenizer to which all words are the same.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise FileNotFoundError(f"{name} has no vocabulary")
    return tokenizer
