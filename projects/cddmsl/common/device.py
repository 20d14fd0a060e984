"""The choice of device."""

import os
import re
from pathlib import Path

import torch

from cddmsl.common.errors import InputError


def choose_device() -> torch.device:
    """This process's GPU, or the CPU on a machine that has none."""
    if torch.cuda.is_available():
        _require_kernels()
        torch.backends.cudnn.allow_tf32 = False  # What is meant to run in fp32 would keep 10 bits.
        return torch.device("cuda", torch.cuda.current_device())
    if any(Path("/dev").glob("nvidia[0-9]*")) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        raise InputError(
            f"This machine has an NVIDIA GPU, but torch {torch.__version__} (CUDA {torch.version.cuda}) cannot use it. "
            "Install a torch build that the driver supports (`nvidia-smi` shows its CUDA version; see "
            '`make install TORCH_INDEX=...`), or set CUDA_VISIBLE_DEVICES="" to run on the CPU.'
        )
    return torch.device("cpu")


def _require_kernels() -> None:
    """torch accepts a GPU for which it was not compiled, and fails at the first operation."""
    major, minor = torch.cuda.get_device_capability()
    own = 10 * major + minor
    built = [(kind, int(arch)) for kind, arch in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    # Binary code (sm) runs on the later GPUs of its generation, and PTX (compute) on all later ones. AMD has neither.
    if not built or any(arch <= own and (kind == "compute" or arch // 10 == major) for kind, arch in built):
        return
    build = "cu126" if major < 10 else "cu130"
    raise InputError(
        f"torch {torch.__version__} was not built for the {torch.cuda.get_device_name()} (sm_{own}). Install torch's "
        f"{build} build, with the command that pytorch.org gives for it, or with `make install TORCH_INDEX=URL`. "
        'To run on the CPU, set CUDA_VISIBLE_DEVICES="".'
    )
