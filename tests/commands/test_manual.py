"""The manual's examples, run as written."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

import layouts
import tiny
from cddmsl.cli.main import COMMANDS, main
from cddmsl.demo.scenes import write_scenes

DOCS = tiny.ROOT / "docs"
PAGES = [*(tiny.ROOT / name for name in ("README.md", "CHANGELOG.md", "data/README.md")), *sorted(DOCS.glob("*.md"))]


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def commands(page):
    script = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in script.splitlines()]


def parser_of(command):
    parser = argparse.ArgumentParser()
    import_module(f"cddmsl.cli.{command.replace('-', '_')}").add_arguments(parser)
    return parser


def test_a_new_domain_pair_with_a_new_objective(data, tmp_path, monkeypatch):
    configs = shutil.copytree(tiny.ROOT / "configs", tmp_path / "configs")
    (config := configs / "night.py").write_text(example("paper.md", "_base_"))
    exec(example("extending.md", "SameDescription"), {})
    monkeypatch.chdir(tmp_path)
    layouts.write_folder(tmp_path / "night/unlabelled", layouts.pictures(2, seed=60))
    layouts.write_folder(tmp_path / "night/images", tested := layouts.pictures(2, seed=61))
    shutil.copy(layouts.write_coco(tmp_path / "written", tested), tmp_path / "night/test.json")

    assert tiny.command("train", config, options={"model.objectives.same.type": "SameDescription"}) == 0
    work = tmp_path / "work_dirs/night"
    assert tiny.logged_steps(work)[3]["loss_same"] > 0
    assert json.loads((work / "metrics.json").read_text())["night"]["run"]["unlabelled"] == ["night"]


def test_the_tutorial(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder, look, seed in (("labelled", "clear", 0), ("unlabelled", "hazy", 1), ("hazy", "hazy", 2)):
        write_scenes(tmp_path / "work_dirs/demo/scenes" / folder, look, 10, seed)
    for program, *words in commands(DOCS / "tutorial.md"):
        if program in ("mkdir", "cp"):
            subprocess.run([program, *words], check=True)
        elif program == "cd":
            monkeypatch.chdir(*words)
        elif words[0] == "train":
            assert main([*words, *tiny.flags(config=words[1])]) == 0
        elif program == "cddmsl" and words != ["demo"]:
            assert main(words) == 0
    assert "B - A" in capsys.readouterr().out
    runs = [json.loads(Path("work_dirs", run, "metrics.json").read_text()) for run in ("hazy", "labelled_only")]
    assert [run["hazy"]["run"]["unlabelled"] for run in runs] == [["hazy"], []]
    assert Path("work_dirs/hazy/report.html").exists()
    assert len(json.loads(Path("results/detections.json").read_text())) == 10


def test_every_command_in_the_manual_has_valid_flags():
    shown = [words for page in PAGES for program, *words in commands(page) if program == "cddmsl"]
    assert shown
    for name, *words in shown:
        parser_of(name).parse_args(words)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_flag(name):
    flags = set(re.findall(r"--[a-z-]+", parser_of(name).format_usage()))
    assert flags <= set(re.findall(r"--[a-z-]+", (DOCS / "reference.md").read_text()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(tiny.ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_pages_that_the_readme_and_the_code_name_are_the_manual():
    files = [file for folder in ("projects", "configs", "benchmarks") for file in (tiny.ROOT / folder).rglob("*.py")]
    texts = [file.read_text() for file in (*files, tiny.ROOT / "README.md")]
    named = {name for text in texts for name in re.findall(r"docs/([\w-]+\.md)", text)}
    assert named == {page.name for page in DOCS.glob("*.md")}
