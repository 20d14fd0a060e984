"""Real signals to real runs."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
import torch

import tiny
from cddmsl.common import checkpoints

KILLS = 20 if tiny.LONG else 2
STEPS = 6 * KILLS + 8
SCHEDULE = {"train_cfg.burn_in_iters": STEPS // 2, "train_cfg.max_iters": STEPS, "train_dataloader.num_workers": 1}
SCHEDULE |= {"default_hooks.checkpoint.interval": 2, "default_hooks.checkpoint.max_keep_ckpts": 1}


@contextmanager
def ranks(work, processes, **options):
    """Each rank leads its own process group, loader workers included. No launcher stands in between."""
    words = [sys.executable, tiny.ROOT / "tools/train.py", tiny.CITY, "--work-dir", work, "--resume"]
    words += ["--launcher", "pytorch" if processes > 1 else "none", *tiny.flags(SCHEDULE | options)]
    cluster = {"WORLD_SIZE": str(processes), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": tiny.free_port()}
    work.mkdir(exist_ok=True)
    with (work / "output.txt").open("w") as output:
        started = [
            subprocess.Popen(
                list(map(str, words)),
                env=os.environ | cluster | {"RANK": str(rank), "LOCAL_RANK": str(rank), "OMP_NUM_THREADS": "1"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            for rank in range(processes)
        ]
    try:
        yield started
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def printed(work):
    return (work / "output.txt").read_text()


def wait_until(condition, process, work):
    while not condition():
        assert process.poll() is None, printed(work)[-3000:]
        time.sleep(0.0005)


def newest(work):
    return max((int(path.stem.removeprefix("iter_")) for path in checkpoints.in_folder(work)), default=0)


def finish(work, processes):
    with ranks(work, processes) as started:
        assert [process.wait(600) for process in started] == [0] * processes, printed(work)[-3000:]
    return torch.load(work / f"iter_{STEPS}.pth")["state_dict"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The final weights of a run without interruptions, by number of processes."""
    made = {}

    def weights(processes):
        if processes not in made:
            made[processes] = finish(tmp_path_factory.mktemp("unbroken"), processes)
        return made[processes]

    return weights


@pytest.mark.parametrize("processes", [1, 2])
def test_sigkill_at_random_moments_changes_no_bit(processes, data, unbroken, tmp_path):
    chance, torn, reached = random.Random(processes), 0, []
    for kill in range(KILLS):
        with ranks(tmp_path, processes) as started:
            due = max(6 * kill + chance.choice((2, 4)) + 6 * (kill >= KILLS // 2), newest(tmp_path) + 1)
            wait_until(lambda due=due: newest(tmp_path) >= due, started[0], tmp_path)
            if kill % 2:
                time.sleep(chance.uniform(0, 0.1))
            else:
                wait_until(lambda: any(tmp_path.glob(".iter_*.partial")), started[0], tmp_path)
            os.killpg(started[0].pid, signal.SIGKILL)
            assert all(process.wait(120) != 0 for process in started)  # A rank that loses its peer exits.
        torn += any(tmp_path.glob(".iter_*.partial"))
        reached.append(newest(tmp_path))
    print(f"Killed after the checkpoints of steps {reached}, {torn} times during a save.")
    assert reached[0] < STEPS // 2 < reached[-1]
    torch.testing.assert_close(finish(tmp_path, processes), unbroken(processes), rtol=0, atol=0)
    assert not any(tmp_path.glob(".*.partial"))


@pytest.mark.parametrize(("stop", "processes"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_saves_the_current_step_and_exits(stop, processes, data, unbroken, tmp_path):
    with ranks(tmp_path, processes, **{"default_hooks.checkpoint.interval": 1000}) as started:
        wait_until(lambda: "Iter(train)" in printed(tmp_path), started[0], tmp_path)
        os.killpg(started[-1].pid, stop)
        assert [process.wait(120) for process in started] == [128 + stop] * processes
    assert f"Stopped by {stop.name} after step {newest(tmp_path)}." in printed(tmp_path)
    assert "Traceback" not in printed(tmp_path)
    torch.testing.assert_close(finish(tmp_path, processes), unbroken(processes), rtol=0, atol=0)
