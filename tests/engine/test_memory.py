import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import pytest

import tiny

STEPS = 2000


def resident_megabytes(pid):
    """Of a process and its children."""
    own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    return own + sum(map(resident_megabytes, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


@pytest.mark.skipif(not (tiny.LONG and sys.platform == "linux"), reason="takes minutes; set LONG=1, on Linux")
def test_memory_stays_flat(data, tmp_path):
    options = {"train_cfg.burn_in_iters": 100, "train_cfg.max_iters": STEPS + 100, "train_dataloader.num_workers": 2}
    options |= {"default_hooks.logger.interval": 50, "default_hooks.checkpoint.interval": 100}
    words = [sys.executable, tiny.ROOT / "tools/train.py", tiny.CITY, "--work-dir", tmp_path, *tiny.flags(options)]
    sizes = {}
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout:
            if "Iter(train)" in line and (step := int(line.split("[")[1].split("/")[0])) <= STEPS:
                sizes[step] = resident_megabytes(run.pid)
    early, late = (median(size for step, size in sizes.items() if 0 <= step - start <= 200) for start in (400, 1800))
    print(f"Resident memory with two workers: {early:.0f} MB at step 500, {late:.0f} MB at step 1,900.")
    assert run.returncode == 0
    assert late - early < 25
