"""Two processes on the CPU, through the scripts that users call."""

import json
import os
import sys

import pytest
import torch
from torch import distributed

import tiny
from cddmsl.models.objectives.contrastive import ContrastiveHead

TOOLS = tiny.ROOT / "tools"


def head_and_pairs():
    torch.manual_seed(0)
    return ContrastiveHead(8, temperature=0.2), torch.randn(2, 5, 8)


def share_of_the_gradient(folder):
    """Run by each process. Rank 0 takes the first rows, and rank 1 the rest."""
    distributed.init_process_group("gloo")
    rank, results = distributed.get_rank(), {}
    for first in (2, 5):
        head, pairs = head_and_pairs()
        loss = head.info_nce(*pairs.split([first, 5 - first], 1)[rank])
        loss.backward()
        results[first] = loss.item(), head.projector[0].weight.grad
    torch.save(results, f"{folder}/{rank}.pth")


def test_contrastive_gradients_average_to_those_of_one_process(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={tiny.free_port()}"]
    tiny.spawn(*launch, __file__, tmp_path, PYTHONPATH=str(tiny.ROOT / "tests"))
    head, pairs = head_and_pairs()
    loss = head.info_nce(*pairs)
    loss.backward()
    shares = [torch.load(tmp_path / f"{rank}.pth") for rank in range(2)]
    for first in (2, 5):  # With 5, the second process has no rows.
        losses, gradients = zip(*(share[first] for share in shares), strict=True)
        assert losses == pytest.approx([loss.item()] * 2)
        assert tiny.relative_error(sum(gradients) / 2, head.projector[0].weight.grad) < 1e-5


@pytest.mark.parametrize("config", [tiny.CITY, tiny.ART], ids=["paper", "own mapper and frozen burn-in"])
def test_a_trial_crosses_into_the_joint_stage(config, data, tmp_path):
    words = [TOOLS / "dist_train.sh", config, 2, "--trial", *tiny.flags({"train_cfg.max_iters": 1000})]
    printed = tiny.spawn(*words, cwd=tmp_path, PORT=tiny.free_port())
    work = tmp_path / "work_dirs" / f"{config.stem}_trial"
    assert ["loss_region" in step for step in tiny.logged_steps(work) if "loss" in step] == [False, False, True, True]
    assert "Expected duration of 1,000 full steps" in printed
    assert (work / "iter_4.pth").exists()


def test_two_processes_score_as_one_does(data, trained, tmp_path):
    words = [TOOLS / "dist_test.sh", tiny.CITY, trained / "iter_4.pth", 2, "--work-dir", tmp_path, *tiny.flags()]
    tiny.spawn(*words, PORT=tiny.free_port())
    assert json.loads((tmp_path / "metrics.json").read_text()) == json.loads((trained / "metrics.json").read_text())


STAND_IN_SRUN = """#!/usr/bin/env bash
[[ "$1 $2 $3" == "-p part --job-name=job" && " $* " == *" --ntasks=2 "* ]] || exit 9
shift 2
while [[ $1 == --* ]]; do shift; done
export SLURM_NTASKS=2 MASTER_ADDR=127.0.0.1 OMP_NUM_THREADS=1
SLURM_PROCID=1 "$@" &
SLURM_PROCID=0 "$@" && wait $!
"""


def test_the_slurm_scripts_train_and_test(data, tmp_path):
    (tmp_path / "srun").write_text(STAND_IN_SRUN)
    (tmp_path / "srun").chmod(0o755)
    cluster = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GPUS": "2", "MASTER_PORT": tiny.free_port()}
    printed = tiny.spawn(TOOLS / "slurm_train.sh", "part", "job", tiny.CITY, tmp_path / "run", *tiny.flags(), **cluster)
    assert "1 for each process" in printed
    words = ["part", "job", tiny.CITY, tmp_path / "run/iter_4.pth", "--work-dir", tmp_path / "test", *tiny.flags()]
    assert "bdd/AP50" in tiny.spawn(TOOLS / "slurm_test.sh", *words, **cluster)


if __name__ == "__main__":
    share_of_the_gradient(sys.argv[1])
