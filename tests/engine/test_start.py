"""The starting point: scored once, the same from either command, and without effect on the run."""

import json
import shutil

import numpy as np
import torch

import tiny


def matches(folder):
    with np.load(folder / "matches.npz") as arrays:
        return {name: arrays[name].tobytes() for name in arrays.files}


def test_scoring_the_start_changes_no_bit_of_the_run(data, trained, tmp_path):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options={"score_start": False}) == 0
    assert not (tmp_path / "start").exists()
    without, scored = (torch.load(work / "iter_4.pth")["state_dict"] for work in (tmp_path, trained))
    torch.testing.assert_close(without, scored, rtol=0, atol=0)


def test_without_a_checkpoint_test_scores_what_training_starts_from(data, trained, tmp_path):
    assert tiny.command("test", tiny.CITY, "--work-dir", tmp_path, options={"model.v2l.checkpoint": "absent.pt"}) == 0
    assert matches(tmp_path / "start") == matches(trained / "start") != matches(trained)
    assert not (tmp_path / "metrics.json").exists()


def test_a_fine_tuning_run_starts_at_its_weights_scores_and_keeps_them_when_resumed(data, trained, tmp_path):
    options = tiny.EVERY_STEP | {"load_from": trained / "detector.pth"}
    for _ in range(2):
        assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--resume", options=options) == 0
        assert matches(tmp_path / "start") == matches(trained) != matches(tmp_path)


def test_the_table_gives_the_start_only_for_the_same_images(data, trained, tmp_path, capsys):
    work = shutil.copytree(trained, tmp_path / "run")
    start = json.loads((work / "start/metrics.json").read_text())
    for domain in start.values():
        domain["AP50"], domain["intervals"]["AP50"] = 77.7, [66.6, 88.8]
    (work / "start/metrics.json").write_text(json.dumps(start))
    (work / "metrics.json").unlink()
    words = ["test", tiny.CITY, work / "detector.pth", "--work-dir", work]
    assert tiny.command(*words, options={"test_dataloader.dataset.domains.foggy.beta": 0.02}) == 0

    rows = {
        line.split()[0]: line for line in capsys.readouterr().out.split("AP50 with its")[1].splitlines() if line.strip()
    }
    final = json.loads((work / "metrics.json").read_text())
    assert "77.7 (66.6 to 88.8)" in rows["bdd"]
    assert "77.7" not in rows["foggy"]
    for name, domain in final.items():
        assert (
            rows[name]
            .rstrip()
            .endswith("{:.1f} ({:.1f} to {:.1f})".format(domain["AP50"], *domain["intervals"]["AP50"]))
        )


def test_scoring_the_start_again_keeps_to_the_weights_that_the_run_started_from(data, trained, tmp_path):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, "--from-burn-in", trained / "burn_in.pth") == 0
    first = np.load(tmp_path / "start/matches.npz")["outcomes_0"]
    assert tiny.command("test", tiny.CITY, "--work-dir", tmp_path) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "start/matches.npz")["outcomes_0"], first)
