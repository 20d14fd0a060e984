"""The choice of floating-point type."""

import torch

from cddmsl.common.errors import InputError

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def compute_type(precision: str, device: torch.device) -> torch.dtype:
    """The type for convolutions and matrix products. "auto" takes 16 bits only where the hardware has them."""
    if precision in _TYPES:
        return _TYPES[precision]
    if precision != "auto":
        raise InputError(f"model.precision is {precision!r}; choose auto, {', '.join(_TYPES)}.")
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
        return torch.float16 if has_tensor_cores else torch.float32
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(precision: str, device: torch.device) -> torch.autocast:
    dtype = compute_type(precision, device)
    # A weight cast that was cached under no_grad would cut the gradient of a later pass.
    return torch.autocast(
        device.type, None if dtype == torch.float32 else dtype, enabled=dtype != torch.float32, cache_enabled=False
    )


def full_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, enabled=False)


def active_type(tensor: torch.Tensor) -> torch.dtype:
    """The type that a convolution of `tensor` would run in here."""
    kind = tensor.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tensor.dtype


def freeze(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """Fix a module for good. Its matrices are cast once, which autocast would do on every call."""
    module.requires_grad_(False).eval()
    for name, parameter in module.named_parameters():
        if parameter.ndim == 2 and name.endswith("weight"):
            parameter.data = parameter.data.to(dtype)
