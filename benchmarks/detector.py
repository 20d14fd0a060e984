"""The paper's detector beside a plain baseline: a joint step, inference and peak memory, on random weights.

It takes the GPU if there is one. On two CPU cores it needs about 8 minutes and 10 GB, mostly for the baseline.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import NamedTuple

import torch
from baseline import Baseline, Scene, Size, teraflops
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

AUTHORS_TERAFLOPS = (8.06, 4.02)


class Result(NamedTuple):
    step: float  # seconds
    inference: float
    memory: float  # GB
    note: str = ""


def seconds(work: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_gigabytes(device: torch.device) -> float:
    """On a CPU this is the whole process, with Python and the libraries."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def best_rate(dtype: torch.dtype, device: torch.device) -> float:
    """FLOP/s of the faster of a large convolution and a large matrix product."""
    scale = 16 if device.type == "cuda" else 1
    maps, kernels = (
        torch.rand(shape, dtype=dtype, device=device).contiguous(memory_format=torch.channels_last)
        for shape in ((16 * scale, 512, 30, 30), (512, 512, 3, 3))
    )
    rows, matrix = (torch.rand(count, 2048, dtype=dtype, device=device) for count in (4096 * scale, 2048))
    kinds = (lambda: F.conv2d(maps, kernels), lambda: F.linear(rows, matrix))
    return max(counted_flops(work) / min(seconds(work, device) for _ in range(3)) for work in kinds)


def counted_flops(work: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def measure(precision: str | None, size: Size, repeats: int) -> Result:
    """The product in `precision`, or else the baseline. The median leaves out a cold first run."""
    device, scene = torch.device("cuda" if torch.cuda.is_available() else "cpu"), Scene.random(size)
    if precision:
        from product import Product  # The baseline's memory is not to include MMDetection.

        model = Product(size, precision)
    else:
        model = Baseline(size).to(device)
    step = median(seconds(lambda: model.train_step(scene), device) for _ in range(repeats))
    memory = peak_gigabytes(device)
    inference = median(seconds(lambda: model.predict(scene), device) for _ in range(repeats))
    assert model.regions == [size.train_regions] * repeats + [size.test_regions] * repeats, model.regions
    if not precision:
        return Result(step, inference, memory)
    flops, dtype = counted_flops(lambda: model.train_step(scene)), model.model.compute_type
    best = best_rate(dtype, device)
    note = f"{flops / 1e12:.2f} TFLOP a step, at {flops / step / best:.0%} of the best {best / 1e9:,.0f} GFLOP/s"
    return Result(step, inference, memory, f"{note} in {str(dtype).removeprefix('torch.')}")


def main(size: Size, repeats: int) -> None:
    where = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} CPU threads"
    print(
        f"{size.image[0]}x{size.image[1]}, {size.train_regions} regions in training and {size.test_regions} in testing."
    )
    print(f"Medians of {repeats} on {where}.\n\n{'':<16}{'Joint step':>18}{'Inference':>18}{'Peak memory':>19}")
    baseline = None
    for name, precision in (("Baseline, fp32", None), ("Ours, fp32", "fp32"), ("Ours, default", "auto")):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:  # Each has its own peak of memory.
            found = process.submit(measure, precision, size, repeats).result()
        baseline = baseline or found
        print(
            f"{name:<16}{found.step:9.3f} s {baseline.step / found.step:5.1f}x"
            f"{found.inference:9.3f} s {baseline.inference / found.inference:5.1f}x"
            f"{found.memory:9.2f} GB {found.memory / baseline.memory:6.0%}   {found.note}",
            flush=True,
        )
    for work, own, theirs in zip(("joint step", "inference"), teraflops(size), AUTHORS_TERAFLOPS, strict=True):
        print(f"The baseline's {work} has {own:.2f} TFLOP, and the authors' {theirs}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="a GPU can afford 20")
    main(Size(), parser.parse_args().repeats)
