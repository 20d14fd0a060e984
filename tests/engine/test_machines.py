"""Machines that are not this one: without a network, without Unix, with old GPUs, or shared through Slurm."""

import os
import select
import shutil
import socket
import sys

import pytest
import safetensors.torch
import torch

import layouts
import tiny
from cddmsl.common.errors import InputError
from cddmsl.engine import launch
from cddmsl.models.detectors.faster_rcnn.encoder_weights import ON_THE_HUB

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"]


def run_commands(*commands, before="", **environment):
    """Run several `cddmsl` commands in one new process."""
    commands = [list(map(str, words)) for words in commands]
    program = f"import sys\nsys.argv[0] = 'cddmsl'\n{before}\nfrom cddmsl.cli.main import main\n"
    return tiny.spawn(sys.executable, "-c", f"{program}sys.exit(any(map(main, {commands})))", **environment)


def training(config, work, options=None):
    return ["train", config, "--trial", "--work-dir", work, *tiny.flags(options, config)]


def snapshot(cache, name):
    """The folder in which the hub's cache keeps a model's files."""
    folder = cache / f"models--{name.replace('/', '--')}"
    layouts.write(folder / "refs/main", "0" * 40)
    return folder / "snapshots" / ("0" * 40)


def test_cached_models_load_without_a_call_to_the_hub(data, tmp_path):
    shutil.copytree(data / tiny.OWL, snapshot(tmp_path, "own/owl"))
    shutil.copytree(data / "gpt2", snapshot(tmp_path, "own/gpt2"))
    repository, file = ON_THE_HUB["openai"]
    snapshot(tmp_path, repository).mkdir(parents=True)
    safetensors.torch.save_file(tiny.regionclip()["model"], snapshot(tmp_path, repository) / file)
    names = {"mapper.model.language_model": "own/gpt2", "model.v2l.checkpoint": None}
    with socket.create_server(("127.0.0.1", 0)) as hub:
        run_commands(
            training(tiny.OWL_CONFIG, tmp_path / "owl", names | {"model.pretrained": "own/owl"}),
            training(tiny.ART, tmp_path / "clip", names | {"model.pretrained": "openai"}),
            HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}",
            HF_HUB_CACHE=str(tmp_path),
            HF_HUB_ETAG_TIMEOUT="1",
        )
        assert select.select([hub], [], [], 0)[0] == []


WITHOUT_UNIX = """
import multiprocessing, os, platform, signal, torch, torchvision
import mmdet.models, transformers.models.owlvit.modeling_owlvit, filelock
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
for name in ("fork", "sched_getaffinity", "getuid", "killpg", "statvfs", "sysconf"):
    vars(os).pop(name, None)
platform.system = lambda: "Windows"
multiprocessing.set_start_method("spawn")
del signal.SIGKILL, signal.SIGHUP, signal.SIGUSR1
"""


def test_the_commands_need_no_unix_module(data, tmp_path):
    """The libraries are imported first, since they need this platform's modules. Workers are spawned, as on Windows."""
    printed = run_commands(
        ["check", data / "voc"],
        training(tiny.CITY, tmp_path / "run", {"train_dataloader.num_workers": 1, "train_cfg.burn_in_iters": 0}),
        ["predict", tmp_path / "run/detector.pth", data / "weather-unlabelled", "--out", tmp_path / "found"],
        before=WITHOUT_UNIX,
    )
    assert "Expected duration" in printed
    assert any((tmp_path / "found").iterdir())


def test_an_mmpretrain_that_fails_to_import_does_no_harm(tmp_path):
    layouts.write(tmp_path / "mmpretrain/__init__.py", "raise TypeError('NoneType takes no arguments')")
    layouts.write(tmp_path / "mmpretrain-1.2.0.dist-info/METADATA", "Name: mmpretrain\nVersion: 1.2.0\n")
    program = f"import sys; sys.path.append({str(tmp_path)!r}); from cddmsl import Predictor; print(Predictor.__name__)"
    assert "Predictor" in tiny.spawn(sys.executable, "-c", program)


def mock_gpu(monkeypatch, capability, built):
    answers = {"is_available": True, "current_device": 0, "device_count": 1, "get_device_name": "GPU"}
    for name, answer in (answers | {"get_device_capability": capability, "get_arch_list": built}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)


@pytest.mark.parametrize(
    ("capability", "built", "build"),
    [((7, 0), CUDA_13, "cu126"), ((6, 0), CUDA_13, "cu126"), ((12, 0), CUDA_12, "cu130")],
)
def test_a_gpu_that_torch_lacks_names_the_build(capability, built, build, monkeypatch):
    mock_gpu(monkeypatch, capability, built)
    with pytest.raises(InputError, match=build):
        launch.choose_device()


@pytest.mark.parametrize(
    ("capability", "built"),
    [((8, 9), CUDA_13), ((13, 0), CUDA_13), ((6, 1), CUDA_12), ((9, 0), CUDA_12), ((9, 4), ["gfx942"])],
)
def test_a_gpu_that_can_run_torchs_code_is_used(capability, built, monkeypatch):
    mock_gpu(monkeypatch, capability, built)
    assert launch.choose_device().type == "cuda"


def test_each_slurm_job_and_step_has_its_own_port_and_nccl_waits_as_long_as_gloo(monkeypatch):
    mock_gpu(monkeypatch, (8, 0), CUDA_13)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr("torch.multiprocessing.set_start_method", lambda method: None)
    monkeypatch.setattr("subprocess.getoutput", lambda command: "127.0.0.1")
    started = []
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda **settings: started.append(settings))

    def port(job, step=0, task=0, **more):
        ids = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": step, "SLURM_PROCID": task, "SLURM_NTASKS": 2, **more}
        cluster = {"SLURM_NODELIST": "localhost", "MASTER_ADDR": "127.0.0.1"}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", cluster | {key: str(value) for key, value in ids.items()})
            launch.start_process_group("slurm", {"backend": "nccl"})
            return int(os.environ["MASTER_PORT"])

    assert len({port(job, step) for job in (7, 8, 1007, 10007, 67000007) for step in range(3)}) == 15
    assert port(7, task=1) == port(7)
    assert port(7, MASTER_PORT=1234) == 1234
    assert {(settings["backend"], settings["timeout"].seconds) for settings in started} == {("nccl", 1800)}
