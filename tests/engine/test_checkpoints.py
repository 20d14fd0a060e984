import shutil

import pytest
import torch

import tiny
from cddmsl.datasets.names import PRESETS
from cddmsl.engine import checkpoints

EVERY_STEP = {"default_hooks.checkpoint.interval": 1, "default_hooks.checkpoint.max_keep_ckpts": -1}


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_same_weights(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


@pytest.mark.parametrize("config", [tiny.CITY, tiny.ART], ids=["paper", "small data"])
def test_a_moved_run_resumes_to_the_same_bits_from_either_stage(config, data, tmp_path):
    whole = tmp_path / "whole"
    assert tiny.command("train", config, "--work-dir", whole, options=EVERY_STEP) == 0
    assert not all(map(torch.equal, weights(whole / "iter_3.pth").values(), weights(whole / "iter_4.pth").values()))
    for step in (1, 3):
        moved = shutil.copytree(whole, tmp_path / str(step))
        for later in checkpoints.in_folder(moved)[step:]:
            later.unlink()
        options = {"train_dataloader.num_workers": 1}
        assert tiny.command("train", config, "--work-dir", moved, "--resume", options=options) == 0
        assert_same_weights(moved / "iter_4.pth", whole / "iter_4.pth")


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(data, trained, tmp_path, capsys):
    work = shutil.copytree(trained, tmp_path / "run")
    (work / "iter_4.pth").write_bytes((trained / "iter_4.pth").read_bytes()[:9000])
    assert tiny.command("train", tiny.CITY, "--work-dir", work, "--resume") == 0
    assert "iter_4.pth is damaged" in capsys.readouterr().out
    assert_same_weights(work / "iter_4.pth", trained / "iter_4.pth")


@pytest.mark.parametrize(
    ("key", "value"),
    [("train_cfg.max_iters", 9), ("model.classes", PRESETS["cityscapes"][::-1]), ("optim_wrapper.clip_each", 1)],
)
def test_resuming_with_another_recipe_names_the_difference(key, value, data, trained, tmp_path, capsys):
    words = ["train", tiny.CITY, "--work-dir", tmp_path, "--resume", trained / "iter_2.pth"]
    assert tiny.command(*words, options={key: value}) == 1
    assert key.removesuffix(".clip_each") in capsys.readouterr().err


def test_a_new_run_replaces_a_trial_but_no_other_run(data, tmp_path, capsys):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--trial") == 0
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path) == 0
    kept = (tmp_path / "iter_4.pth").read_bytes()
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--trial") == 1
    assert "--resume" in capsys.readouterr().err
    assert (tmp_path / "iter_4.pth").read_bytes() == kept


def test_a_failed_save_loses_nothing(data, tmp_path, monkeypatch, capsys):
    save = torch.save

    def fill_the_disk_at_step_3(content, path):
        if "iter_3" not in path.name:
            return save(content, path)
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk_at_step_3)
    options = EVERY_STEP | {"default_hooks.checkpoint.max_keep_ckpts": 1}
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options=options) == 1
    assert "disk full" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("*iter_*")] == ["iter_2.pth"]


def test_the_users_config_in_the_work_folder_is_left_alone(data, tmp_path):
    (config := tmp_path / "mine.py").write_text(text := f"# Mine\n_base_ = {str(tiny.CITY)!r}\n")
    assert tiny.command("train", config, "--work-dir", tmp_path) == 0
    assert config.read_text() == text
