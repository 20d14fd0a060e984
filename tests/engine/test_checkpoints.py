import shlex
import shutil

import pytest
import torch
from mmdet.apis import DetInferencer
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

import tiny
from cddmsl.cli.main import main
from cddmsl.common import checkpoints
from cddmsl.common.names import PRESETS
from cddmsl.evaluation.metric import DomainMetric


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_same_weights(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


@pytest.mark.parametrize(
    "config",
    [
        tiny.CITY,
        tiny.ART,
        tiny.OWL_CONFIG,
        *(tiny.ROOT / f"configs/{method}_city_foggy.py" for method in ("adaptive_mt", "cddmsl_released")),
    ],
    ids=lambda path: path.stem,
)
def test_a_moved_run_resumes_to_the_same_bits_from_either_stage(config, data, tmp_path):
    whole = tmp_path / "whole"
    assert tiny.command("train", config, "--work-dir", whole, options=tiny.EVERY_STEP) == 0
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


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_new_run_replaces_a_trial_but_no_other_run(flags, data, tmp_path, capsys):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--trial") == 0
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, *flags) == 0
    kept = (tmp_path / "iter_4.pth").read_bytes()
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--trial") == 1
    assert "--resume" in capsys.readouterr().err
    assert (tmp_path / "iter_4.pth").read_bytes() == kept


def test_an_interrupted_run_is_refused_with_the_command_that_finishes_it(data, trained, tmp_path, capsys):
    (work := tmp_path / "it's $HOME").mkdir()
    shutil.copy(trained / "iter_1.pth", work)
    assert tiny.command("train", tiny.CITY, "--work-dir", work) == 1
    [advice] = [line for line in capsys.readouterr().err.splitlines() if "type: cddmsl" in line]
    assert main(shlex.split(advice.partition("type: cddmsl")[2])) == 0
    assert [step["step"] for step in tiny.logged_steps(work) if "loss" in step] == [2, 3, 4]
    assert not (work / "start").exists()


def test_a_failed_save_loses_nothing(data, tmp_path, monkeypatch, capsys):
    save = torch.save

    def fill_the_disk_at_step_3(content, path):
        if "iter_3" not in path.name:
            return save(content, path)
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk_at_step_3)
    options = tiny.EVERY_STEP | {"default_hooks.checkpoint.max_keep_ckpts": 1}
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options=options) == 1
    assert "disk full" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("*iter_*")] == ["iter_2.pth"]


def test_the_users_config_in_the_work_folder_is_left_alone(data, tmp_path):
    (config := tmp_path / "mine.py").write_text(text := f"# Mine\n_base_ = {str(tiny.CITY)!r}\n")
    assert tiny.command("train", config, "--work-dir", tmp_path) == 0
    assert config.read_text() == text


def test_a_finished_run_leaves_the_detector_alone_in_a_small_file(trained):
    whole, small = weights(trained / "iter_4.pth"), torch.load(trained / "detector.pth")
    torch.testing.assert_close(small["state_dict"], {k: v for k, v in whole.items() if k.startswith("detector.")})
    assert set(small) == {"meta", "state_dict"}
    assert DetInferencer(weights=str(trained / "detector.pth"), device="cpu").model.classes == PRESETS["cityscapes"]


def test_the_best_checkpoint_follows_the_source_domain_alone(data, tmp_path, monkeypatch):
    scores, validated = iter([1.0, 7.0, 3.0, 5.0]), set()

    def scripted(self, results):
        validated.update(self.dataset_meta["domains"])
        return {"city/AP50": next(scores, 0.0)}

    monkeypatch.setattr(DomainMetric, "compute_metrics", scripted)
    options = {"train_cfg.val_interval": 1, "validation.foggy.path": "cityscapes/leftImg8bit_foggy/val"}
    options |= {"test_dataloader.dataset.domains.foggy": None, "test_dataloader.dataset.domains.bdd": None}
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options=options) == 0
    assert (validated, torch.load(tmp_path / "best.pth")["meta"]["iter"]) == ({"city"}, 2)


def test_the_mapper_resumes_to_the_same_bits(data, tmp_path):
    words = ["train-mapper", tiny.ART, "--work-dir", tmp_path, "--resume"]
    assert tiny.command(*words, options=tiny.EVERY_STEP) == 0
    whole = (tmp_path / "mapper.pth").rename(tmp_path / "whole.pth")
    for later in checkpoints.in_folder(tmp_path / "mapper")[1:]:
        later.unlink()
    assert tiny.command(*words) == 0
    assert_same_weights(tmp_path / "mapper.pth", whole)


def test_resume_overwrites_no_finished_run(data, trained, tmp_path):
    shutil.copy(trained / "detector.pth", tmp_path)
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--resume") == 1
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--resume", trained / "iter_1.pth") == 1
    assert (tmp_path / "detector.pth").read_bytes() == (trained / "detector.pth").read_bytes()


def test_a_users_hook_keeps_its_state_across_a_resume(data, tmp_path):
    restored = []

    @HOOKS.register_module(force=True)
    class RememberingHook(Hook):
        def before_save_checkpoint(self, runner, checkpoint):
            checkpoint["remembered"] = runner.iter

        def after_load_checkpoint(self, runner, checkpoint):
            restored.append(checkpoint["remembered"])

    config = tmp_path / "hooked.py"
    config.write_text(f"_base_ = {str(tiny.CITY)!r}\ncustom_hooks = [dict(type='RememberingHook')]")
    for _ in range(2):
        assert tiny.command("train", config, "--work-dir", tmp_path / "run", "--resume") == 0
    assert restored == [3]


def test_a_requeued_fine_tuning_run_starts_from_load_from(data, trained, tmp_path):
    options = {"load_from": trained / "detector.pth", "optim_wrapper.optimizer.lr": 0}
    for _ in range(2):
        assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--resume", options=options) == 0
        assert_same_weights(tmp_path / "detector.pth", trained / "detector.pth")


def test_a_run_on_other_labels_is_neither_resumed_nor_built_upon(data, trained, tmp_path, capsys):
    oracle = tiny.ROOT / "configs/oracle_city_foggy.py"
    for words in (["--resume", trained / "iter_1.pth"], ["--from-burn-in", trained / "burn_in.pth"]):
        assert tiny.command("train", oracle, "--work-dir", tmp_path, *words) == 1
        assert "labelled sets" in capsys.readouterr().err


def test_a_detector_trained_in_bf16_keeps_its_rounded_kernels_in_fp32(data, tmp_path):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--precision", "bf16") == 0
    exact, exported = weights(tmp_path / "iter_4.pth"), weights(tmp_path / "detector.pth")
    conv = "detector.backbone.layer3.0.conv2"
    trained, kept = (state[f"{conv}.weight"] * state[f"{conv}.scale"].view(-1, 1, 1, 1) for state in (exact, exported))
    torch.testing.assert_close(kept, trained.bfloat16().float(), rtol=1e-6, atol=0)
    assert torch.equal(exported[f"{conv}.shift"], exact[f"{conv}.shift"].bfloat16().float())
