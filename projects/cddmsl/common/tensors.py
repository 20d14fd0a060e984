"""Safe opening of weight files, and strict use of their tensors."""

import hashlib
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from mmengine.logging import print_log
from torch import Tensor, nn

from cddmsl.common.errors import InputError


def open_weights(path: Path) -> Any:
    """The file's tensors and plain values, on the CPU. Nothing in the file is executed."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain values ({type(error).__name__}). "
            "Copy or download it again, or save its state dict alone."
        ) from error


def fingerprint(module: nn.Module) -> str:
    """Identifies a module's parameters, on any device."""
    digest = hashlib.sha256()
    for parameter in module.parameters():
        digest.update(parameter.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@dataclass(frozen=True)
class Tensors:
    """The tensors under one prefix of a file. Errors give the file and the full key."""

    file: Path
    content: Mapping[str, Any]
    prefix: str = ""

    @classmethod
    def of(cls, file: Path, content: Any) -> "Tensors":
        """Unwrap what Detectron2 (`model`) and MMEngine (`state_dict`) put around a state dict."""
        if not isinstance(content, Mapping):
            raise InputError(f"{file} holds a {type(content).__name__}, not named tensors. Check the path.")
        return cls(file, content.get("model", content.get("state_dict", content)))

    def under(self, prefix: str) -> "Tensors":
        return Tensors(self.file, self.content, self.prefix + prefix)

    def names(self) -> list[str]:
        return [key.removeprefix(self.prefix) for key in self.content if key.startswith(self.prefix)]

    def count(self, prefix: str) -> int:
        """The number of numbered children, such as layers, under `prefix`."""
        return len({name.split(".")[0] for name in self.under(prefix).names()})

    def __getitem__(self, name: str) -> Tensor:
        if self.prefix + name not in self.content:
            raise InputError(f"{self.file} lacks {self.prefix + name}. It is incomplete, or made for another model.")
        return self.content[self.prefix + name].float()

    def fill(self, module: nn.Module, state: Mapping[str, Tensor] | None = None) -> None:
        """Set every tensor of `module`: from `state`, which was derived from this file, or else by name."""
        wanted = module.state_dict()
        if state is None:
            state = {name: self[name] for name in wanted}
            if extra := [self.prefix + name for name in self.names() if name not in wanted]:
                raise InputError(f"{self.file} has {listed(extra)}, which the model lacks. Use the file's own config.")
        if misfits := [
            f"{self.prefix}{name} is {tuple(state[name].shape)} where the model has {tuple(tensor.shape)}"
            for name, tensor in wanted.items()
            if state[name].shape != tensor.shape
        ]:
            raise InputError(f"{self.file} is for another model: {listed(misfits, 3)}.")
        module.load_state_dict(state)
        print_log(f"Loaded {type(module).__name__} from {self.file}: all {len(wanted)} tensors.", "current")
