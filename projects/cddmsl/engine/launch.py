"""Process groups."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import NoReturn

import torch
from mmengine.dist import init_dist

from cddmsl.common.device import choose_device
from cddmsl.common.errors import InputError

_TIMEOUT_SECONDS = 1800  # NCCL's own is 600, which the main process can spend alone on scores and reports.
# Below the ports that Linux hands out by itself. Their number is a prime, so that round job ids do not meet.
_SLURM_PORTS = range(20000, 32007)


def start_process_group(launcher: str, dist_cfg: Mapping) -> None:
    """MMEngine's launchers, and gloo for the same launchers on a CPU, where MMEngine would ask for a GPU."""
    settings = {"timeout": _TIMEOUT_SECONDS, **dist_cfg}
    if launcher == "slurm":
        _set_slurm_variables(settings.pop("port", None))
    if choose_device().type == "cpu":
        torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=settings["timeout"]))
    elif int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0))) >= torch.cuda.device_count():
        raise InputError(f"There are more processes than GPUs ({torch.cuda.device_count()}). Start fewer.")
    else:
        init_dist(launcher, **settings)


def _set_slurm_variables(port: int | None) -> None:
    """The tasks of one `srun` agree on a port through the ids of their job and step, which no other `srun` has."""
    job, step = (int(os.environ.get(name, 0)) for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))
    chosen = port or os.environ.get("MASTER_PORT") or _SLURM_PORTS[(job + 4099 * step) % len(_SLURM_PORTS)]
    os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"], MASTER_PORT=str(chosen))
    if "MASTER_ADDR" not in os.environ:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_NODELIST"]
        hosts = subprocess.check_output(["scontrol", "show", "hostname", nodes], text=True)
        os.environ["MASTER_ADDR"] = hosts.split()[0]


def exit_together(status: int = 0) -> NoReturn:
    """End a job's processes in order. Python's own shutdown is skipped: it can abort in gloo's threads."""
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    logging.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
