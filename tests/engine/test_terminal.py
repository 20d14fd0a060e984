"""What people see: on a terminal, through a pipe, and in the help."""

import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from mmengine.logging import MessageHub

import tiny
from cddmsl.cli.main import COMMANDS, main
from cddmsl.engine.progress import ProgressHook

PROGRAM = str(Path(sys.executable).with_name("cddmsl"))
ODD_NAME = "[bold]a\x1b]0;b\x07"


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    with subprocess.Popen([PROGRAM, *map(str, words)], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        written = b""
        with suppress(OSError):  # Linux reports the other end's closing as an error.
            while chunk := os.read(ours, 4096):
                written += chunk
    os.close(ours)
    assert process.returncode == 0, written.decode()
    return written.decode()


def test_a_terminal_shows_each_stage_one_table_and_the_next_command(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    domains = {"drawings": None, ODD_NAME: {"path": "drawings/instances.json"}}
    config, work = tmp_path / "odd.py", tmp_path / "it's here"
    config.write_text(f"_base_ = {str(tiny.ART)!r}\ntest_dataloader = dict(dataset=dict(domains={domains!r}))")
    raw = on_a_terminal("train", config, "--work-dir", work, *tiny.flags(config=config))
    lines = [re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", line.rpartition("\r")[2]) for line in raw.split("\r\n")]

    bars = [line.partition("━")[0].strip() for line in lines if "took" in line]
    assert bars == ["Mapper", "Scoring", "Burn-in", "Joint stage", "Scoring"]
    losses = [step["loss"] for step in tiny.logged_steps(work) if "loss" in step]  # Means of all steps so far.
    assert any(line.startswith("Burn-in ") and f"2/2 loss {losses[1]:.3f}" in line for line in lines)
    assert ODD_NAME not in raw
    assert any(re.match(r" \[bold\]a\\x1b\]0;b\\x07 +never seen", line) for line in lines)
    assert raw.count("\x1b[?25l") == raw.count("\x1b[?25h")  # The cursor is back.

    report, following = (line.partition(": ")[2] for line in lines[-3:-1])
    assert Path(report).is_file()
    assert shlex.split(following)[:3] == ["cddmsl", "predict", str(work / "detector.pth")]
    log = next(work.glob("2*/*.log")).read_text()
    for detail in ("Iter(train)", "Loaded ", "for each process", "boxes: ", "protocol coco", "System environment"):
        assert detail in log
        assert detail not in raw


def test_a_pipe_gets_plain_log_lines(data, tmp_path, slow_clock, capsys):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--trial") == 0
    printed = capsys.readouterr().out
    assert len(re.findall(r"INFO - Iter\(train\)", printed)) == 4
    assert "Burn-in: 1 of 2" in printed
    assert not re.search("[\x1b\r━]", printed)
    following = shlex.split(printed.splitlines()[-1])
    assert following == ["Next:", "cddmsl", "train", str(tiny.CITY), "--work-dir", str(tmp_path), *tiny.flags()]


def test_the_time_left_comes_from_the_stages_own_steps():
    hook, left = ProgressHook(), []
    runner = SimpleNamespace(message_hub=MessageHub("timed"))
    runner.stage = lambda: ("Burn-in", range(3)) if runner.iter < 3 else ("Joint stage", range(3, 6))
    for runner.iter, seconds in enumerate([1, 1, 1, 10, 20, 10]):
        hook.before_train_iter(runner, runner.iter)
        runner.message_hub.update_scalar("train/time", seconds)
        hook.after_train_iter(runner, runner.iter)
        left.append(runner.message_hub.get_info("eta"))
    assert left == [2, 1, 0, 20, 15, 0]


@pytest.mark.parametrize(("backend", "package"), [("Tensorboard", "tensorboard"), ("Wandb", "wandb")])
def test_a_board_gets_the_losses_or_its_package_is_named(backend, package, data, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.chdir(tmp_path)
    line = re.search("^visualizer = .*", (tiny.ROOT / "docs/training.md").read_text(), re.MULTILINE)[0]
    (config := tmp_path / "watched.py").write_text(
        f"_base_ = {str(tiny.CITY)!r}\n" + line.replace("Tensorboard", backend)
    )
    status = tiny.command("train", config)
    if find_spec(package):
        [record] = [*tmp_path.rglob("events.out.*"), *tmp_path.rglob("*.wandb")]
        assert (status, b"loss_region" in record.read_bytes()) == (0, True)
    else:
        assert (status, f"pip install {package}" in capsys.readouterr().err) == (1, True)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert re.search(rf"^ *cddmsl {command}", capsys.readouterr().out, re.MULTILINE)


def test_the_version_and_the_help_wait_for_no_heavy_library():
    done = subprocess.run([sys.executable, "-Ximporttime", PROGRAM, "--version"], capture_output=True, text=True)
    assert done.stdout == f"cddmsl {version('cddmsl')}\n"
    assert "argparse" in done.stderr
    assert not re.search("torch|numpy|mmengine|cv2", done.stderr)
