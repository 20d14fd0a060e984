"""Devices and process groups."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import NoReturn

import torch
from mmengine.dist import init_dist

from cddmsl.errors import InputError


def choose_device() -> torch.device:
    """This process's GPU, or the CPU on a machine that has none."""
    if torch.cuda.is_available():
        torch.backends.cudnn.allow_tf32 = False  # What is meant to run in fp32 would keep 10 bits.
        return torch.device("cuda", torch.cuda.current_device())
    if any(Path("/dev").glob("nvidia[0-9]*")) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        raise InputError(
            f"This machine has an NVIDIA GPU, but torch {torch.__version__} (CUDA {torch.version.cuda}) cannot use it. "
            "Install a torch build that the driver supports (`nvidia-smi` shows its CUDA version; see "
            '`make install TORCH_INDEX=...`), or set CUDA_VISIBLE_DEVICES="" to run on the CPU.'
        )
    return torch.device("cpu")


def start_process_group(launcher: str, dist_cfg: Mapping) -> None:
    """MMEngine's launchers, and gloo for the same launchers on a CPU, where MMEngine would ask for a GPU."""
    if choose_device().type == "cuda":
        local_rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
        if local_rank >= torch.cuda.device_count():
            raise InputError(f"There are more processes than GPUs ({torch.cuda.device_count()}). Start fewer.")
        init_dist(launcher, **dist_cfg)
        return
    if launcher == "slurm":
        os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"])
        os.environ.setdefault("MASTER_PORT", str(dist_cfg.get("port", 29500)))
        if "MASTER_ADDR" not in os.environ:
            hosts = subprocess.check_output(["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]], text=True)
            os.environ["MASTER_ADDR"] = hosts.split()[0]
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=dist_cfg.get("timeout", 1800)))


def exit_together(status: int = 0) -> NoReturn:
    """End a job's processes in order. Python's own shutdown is skipped: it can abort in gloo's threads."""
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    logging.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
