"""Two processes on the CPU, through the scripts that users call."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tiny
from cddmsl.common.cache import CacheEntry

TOOLS = tiny.ROOT / "tools"


@pytest.mark.parametrize("config", [tiny.CITY, tiny.ART, tiny.OWL_CONFIG], ids=["paper", "frozen burn-in", "OWL-ViT"])
def test_a_trial_crosses_into_the_joint_stage(config, data, tmp_path):
    words = [TOOLS / "dist_train.sh", config, 2, "--trial", *tiny.flags({"train_cfg.max_iters": 1000}, config)]
    printed = tiny.spawn(*words, cwd=tmp_path)
    work = tmp_path / "work_dirs" / f"{config.stem}_trial"
    assert ["loss_region" in step for step in tiny.logged_steps(work) if "loss" in step] == [False, False, True, True]
    assert printed.count("Expected duration of 1,000 full steps") == printed.count("AP50 with its") == 1
    assert (work / "iter_4.pth").exists()


def test_two_processes_score_as_one_does(data, trained, tmp_path):
    words = [TOOLS / "dist_test.sh", tiny.CITY, trained / "iter_4.pth", 2, "--work-dir", tmp_path, *tiny.flags()]
    tiny.spawn(*words, PORT=tiny.free_port())
    two, one = (np.load(work / "matches.npz") for work in (tmp_path, trained))
    assert two.files == one.files
    assert len(one["outcomes_0"])
    for name in one.files:
        np.testing.assert_array_equal(two[name], one[name])


def test_two_machines_train_and_score(data, trained, tmp_path):
    words = list(map(str, [TOOLS / "dist_train.sh", tiny.CITY, 1, "--work-dir", tmp_path, *tiny.flags()]))
    cluster = {"NNODES": "2", "PORT": tiny.free_port(), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(words, env=os.environ | cluster | {"NODE_RANK": "1"}) as second:
        try:
            assert "1 for each process" in tiny.spawn(*words, NODE_RANK="0", **cluster)
            assert second.wait(120) == 0
        finally:
            second.terminate()
    assert json.loads((tmp_path / "metrics.json").read_text())["foggy"]["images"] == 12
    two, one = (np.load(work / "start/matches.npz")["outcomes_0"] for work in (tmp_path, trained))
    assert len(one)
    np.testing.assert_array_equal(two, one)


STAND_IN_SRUN = """#!/usr/bin/env bash
[[ "$1 $2 $3" == "-p part --job-name=job" && " $* " == *" --ntasks=2 "* ]] || exit 9
shift 2
while [[ $1 == --* ]]; do shift; done
export SLURM_NTASKS=2 MASTER_ADDR=127.0.0.1 OMP_NUM_THREADS=1
SLURM_PROCID=1 "$@" &
SLURM_PROCID=0 "$@" && wait $!
"""


def test_two_slurm_jobs_share_a_node(data, trained, tmp_path):
    (tmp_path / "srun").write_text(STAND_IN_SRUN)
    (tmp_path / "srun").chmod(0o755)

    def job(number, script, *words):
        cluster = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GPUS": "2", "SLURM_JOB_ID": str(os.getpid() + number)}
        return tiny.spawn(TOOLS / script, "part", "job", tiny.CITY, *words, *tiny.flags(), **cluster)

    with ThreadPoolExecutor() as pool:
        training = pool.submit(job, 0, "slurm_train.sh", tmp_path / "run")
        testing = pool.submit(job, 1, "slurm_test.sh", trained / "iter_4.pth", "--work-dir", tmp_path / "test")
    assert "1 for each process" in training.result()
    assert "bdd/AP50" in testing.result()


def test_three_processes_train_a_mapper_on_the_embeddings_that_one_computes(data, tmp_path, monkeypatch):
    """The mapper's batch of 16 is no multiple of three, and the third process gets no picture to embed."""
    options = {"train_dataloader.batch_size": 3, "score_start": False, "mapper.captions.path": "labels"}
    words = [tiny.ART, 3, "--work-dir", tmp_path / "run", *tiny.flags(options, tiny.ART)]
    assert "18 in total, 6 for each process" in tiny.spawn(
        TOOLS / "dist_train.sh", *words, XDG_CACHE_HOME=str(tmp_path / "three")
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "one"))
    assert tiny.command("train-mapper", tiny.ART, "--work-dir", tmp_path / "alone", options=options) == 0
    entry, embeddings = CacheEntry("embeddings"), []
    for name in ("three", "one"):
        (entry.path,) = tmp_path.glob(f"{name}/cddmsl/embeddings/*")
        embeddings.append(torch.frombuffer(entry.load(bytearray), dtype=torch.float32))
    three, one = embeddings
    assert 8 < len(one) / tiny.model().detector.backbone.embed_dim <= 16
    torch.testing.assert_close(three, one)
