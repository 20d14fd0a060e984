"""Scores lie with their checkpoint, and no command replaces one."""

import json
import os
import shutil
from pathlib import Path

import pytest
from mmdet.registry import RUNNERS

import tiny
from cddmsl.cli.main import main
from cddmsl.evaluation.results import load_results
from cddmsl.experiment.settings import read_config

OWN = Path("work_dirs", tiny.CITY.stem)


@pytest.fixture
def run(data, trained, tmp_path, monkeypatch):
    """A finished run in the config's default work folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(trained, OWN)


def results(folder):
    """All but the logs and the weights."""
    files = [*folder.glob("*.*"), *folder.glob("start/*.*")]
    return {file: file.read_bytes() for file in files if file.suffix in (".json", ".npz", ".html", ".py")}


def scores(folder):
    return json.loads((folder / "metrics.json").read_text())


def without_page(files):
    """The page names its folder, which the fixture has moved."""
    return {file: content for file, content in files.items() if file.name not in ("report.html", "pictures.json")}


def test_other_checkpoints_leave_a_runs_files_alone(run, monkeypatch):
    before = results(run)
    Path("other").mkdir()
    other = shutil.copy(run / "burn_in.pth", "other/detector.pth")
    for words, folder in (
        ([other], Path("other")),
        ([run / "iter_1.pth"], run / "scores/iter_1"),
        ([run / "iter_3.pth", "--work-dir", "named"], Path("named")),
        ([other, "--work-dir", "named"], Path("named/scores/detector")),
    ):
        assert tiny.command("test", tiny.CITY, *words, "--domains", "bdd") == 0
        assert Path(scores(folder)["bdd"]["run"]["checkpoint"]).samefile(words[0])
        assert str(Path(words[0]).absolute()) in (folder / "report.html").read_text(encoding="utf-8")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "other")  # Root may write anywhere.
    assert tiny.command("test", tiny.CITY, other, "--domains", "bdd") == 0
    assert scores(run / "scores/detector") == scores(Path("other"))
    assert results(run) == before


def test_mmdetections_test_tool_follows_the_same_rule(run):
    before = results(run)
    RUNNERS.build(read_config(tiny.CITY, tiny.options(work_dir=f"./{run}", load_from=str(run / "burn_in.pth")))).test()
    assert list(scores(run / "scores/burn_in")) == ["foggy", "bdd"]
    assert results(run) == before


def test_a_test_adds_domains_and_keeps_the_rest(run, data):
    before, pictures = results(run), json.loads((run / "pictures.json").read_text())
    for checkpoint in ([run / "detector.pth"], []):
        assert tiny.command("test", tiny.CITY, *checkpoint, "--domains", "bdd") == 0
        assert without_page(results(run)).keys() == without_page(before).keys()
        assert all(results(run)[file] == before[file] for file in without_page(before) if file.suffix != ".npz")
    for checkpoint in ([run / "detector.pth"], []):
        words = ["--domains", "clear", "--test", f"clear={data / 'cityscapes/leftImg8bit/val'}"]
        assert tiny.command("test", tiny.CITY, *checkpoint, *words) == 0
    assert list(scores(run)) == list(scores(run / "start")) == ["foggy", "bdd", "clear"]
    assert len({result.run.trained for result in load_results([run])}) == 1
    page = (run / "report.html").read_text(encoding="utf-8")
    assert all(f"<h2>{name} " in page for name in scores(run))
    assert all(jpeg in page for jpeg in [*pictures["tested"].values(), pictures["pairs"][0]["twin"]["jpeg"]])
    assert not (run / "scores").exists()


def test_other_data_under_a_known_name_gets_a_folder_of_its_own(run):
    before = results(run)
    for checkpoint, name in (([run / "detector.pth"], "detector"), ([], "start")):
        assert tiny.command("test", tiny.CITY, *checkpoint, options={"test_dataloader.dataset.limit": 2}) == 0
        assert scores(run / "scores" / name)["foggy"]["images"] == 2
    assert results(run) == before


def test_a_training_sets_aside_the_scores_that_it_finds(run):
    assert tiny.command("test", tiny.CITY, run / "iter_1.pth", "--work-dir", "new") == 0
    assert tiny.command("test", tiny.CITY, "--work-dir", "new", options={"randomness.seed": 1}) == 0
    found = scores(Path("new")), scores(Path("new/start"))
    assert tiny.command("train", tiny.CITY, "--work-dir", "new") == 0
    assert (scores(Path("new/scores/earlier")), scores(Path("new/scores/start"))) == found
    assert scores(Path("new"))["foggy"]["run"]["weights"] == scores(run)["foggy"]["run"]["weights"]


def test_a_report_replaces_only_a_report(run):
    before = results(run)
    assert main(["report", str(run), "--out", str(run)]) == 1
    Path("classes.csv").write_text("mine")
    assert main(["report", str(run), "--out", "."]) == 1
    assert (results(run), Path("classes.csv").read_text()) == (before, "mine")
    assert [main(["report", str(run)]) for _ in range(2)] == [0, 0]


def test_the_demo_replaces_only_a_demo(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
