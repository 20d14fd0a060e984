"""One training at a time in a work folder."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from filelock import FileLock
from mmdet.registry import RUNNERS

import tiny
from cddmsl.cli.main import main
from cddmsl.common.errors import InputError
from cddmsl.engine.work_folder import LOCK, lock_folder
from cddmsl.experiment.settings import read_config

# The forked child stands for a loader worker that outlives its killed parent.
HOLDER = """
import os, sys, time
from cddmsl.engine.work_folder import lock_folder
with lock_folder(sys.argv[1]):
    if not os.fork():
        print(flush=True)
    time.sleep(300)
"""


@pytest.mark.parametrize(
    "words",
    [[tiny.CITY], [tiny.CITY, "--resume"], [tiny.CITY, "--trial"], [tiny.ROOT / "configs/cddmsl_plus_city_foggy.py"]],
    ids=["new", "resumed", "trial", "with a teacher"],
)
def test_a_second_training_is_refused_and_writes_nothing(words, data, tmp_path, capsys):
    with FileLock(tmp_path / LOCK):
        assert tiny.command("train", *words, "--work-dir", tmp_path) == 1
        assert [path.name for path in tmp_path.iterdir()] == [LOCK]
    assert "Another training" in capsys.readouterr().err


def test_the_jobs_of_a_cyclegan_and_of_a_mapper_are_refused_too(data, tmp_path, capsys):
    with FileLock(tmp_path / LOCK):
        assert main(["train", str(tiny.ROOT / "configs/cyclegan_photo_art.py"), "--work-dir", str(tmp_path)]) == 1
    with FileLock(tmp_path / "mapper" / LOCK):
        assert tiny.command("train-mapper", tiny.ART, "--work-dir", tmp_path, "--resume") == 1
    assert capsys.readouterr().err.count("Another training") == 2
    assert not list(tmp_path.rglob("*.pth"))


def test_a_runner_that_is_built_by_hand_is_refused_too_and_leaves_only_its_log(data, tmp_path):
    cfg = read_config(tiny.CITY, tiny.options(work_dir=str(tmp_path)))
    with FileLock(tmp_path / LOCK), pytest.raises(InputError, match="Another training"):
        RUNNERS.build(cfg).train()
    assert {path.name[0] for path in tmp_path.iterdir()} <= {".", "2"}


def test_a_refused_run_keeps_the_config_copy_and_frees_the_folder(data, trained, tmp_path):
    trained = shutil.copytree(trained, tmp_path / "run")
    copy = (trained / tiny.CITY.name).read_bytes()
    assert tiny.command("train", tiny.CITY, "--work-dir", trained, options={"train_cfg.max_iters": 9}) == 1
    assert (trained / tiny.CITY.name).read_bytes() == copy
    with FileLock(trained / LOCK, timeout=0) as lock:
        assert lock.is_locked


def test_a_killed_run_frees_its_folder_while_its_workers_live_on(tmp_path):
    words = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as holder:
        try:
            assert holder.stdout.readline()
            with pytest.raises(InputError, match="Another training"), lock_folder(tmp_path):
                pass
            holder.kill()
            holder.wait()
            with lock_folder(tmp_path):
                os.killpg(holder.pid, 0)  # Raises if the worker is gone.
        finally:
            os.killpg(holder.pid, signal.SIGKILL)
