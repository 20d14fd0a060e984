"""What this machine will train on, and how fast it multiplies matrices."""

import time
from dataclasses import dataclass

import torch

from cddmsl.common.device import choose_device
from cddmsl.common.precision import compute_type
from cddmsl.planning.recipes import SLOW_CPU_GFLOPS

_USEFUL_THREADS = 8  # A batch of two images keeps no more cores busy.
_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclass(frozen=True)
class Hardware:
    """`gflops` is the rate of one GPU or of the whole CPU, in `precision`."""

    name: str
    gpus: int
    precision: str
    gflops: float

    @property
    def is_slow_cpu(self) -> bool:
        return not self.gpus and self.gflops < SLOW_CPU_GFLOPS


def measure() -> Hardware:
    device = choose_device()
    dtype = compute_type("auto", device)
    if device.type == "cuda":
        gpus = torch.cuda.device_count()
        return Hardware(f"{gpus} x {torch.cuda.get_device_name()}", gpus, _NAMES[dtype], _gflops(4096, device, dtype))
    # Threads that wait for each other would measure how busy the machine is just now, and plans would vary with that.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    rate = _gflops(768, device, dtype) * min(threads, _USEFUL_THREADS)
    torch.set_num_threads(threads)
    return Hardware(f"{threads} CPU core{'s' * (threads > 1)}", 0, _NAMES[dtype], rate)


def _gflops(side: int, device: torch.device, dtype: torch.dtype) -> float:
    matrix, durations = torch.rand(side, side, device=device).to(dtype), []
    for _ in range(16):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # Reading a value waits for a GPU.
        durations.append(time.perf_counter() - start)
    return 2 * side**3 / min(durations) / 1e9
