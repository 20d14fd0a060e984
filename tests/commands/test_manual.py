"""The manual's examples, run as written."""

import json
import re
import shutil

import layouts
import tiny


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (tiny.ROOT / "docs" / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def test_a_new_domain_pair_with_a_new_objective(data, tmp_path, monkeypatch):
    configs = shutil.copytree(tiny.ROOT / "configs", tmp_path / "configs")
    (config := configs / "night.py").write_text(example("training.md", "_base_"))
    assert '"cddmsl_city_foggy.py"' in config.read_text()
    assert len(config.read_text().splitlines()) <= 15
    exec(example("architecture.md", "SameDescription"), {})
    monkeypatch.chdir(tmp_path)
    layouts.write_folder(tmp_path / "night/unlabelled", layouts.pictures(2, seed=60))
    layouts.write_folder(tmp_path / "night/images", tested := layouts.pictures(2, seed=61))
    shutil.copy(layouts.write_coco(tmp_path / "written", tested), tmp_path / "night/test.json")

    assert tiny.command("train", config, options={"model.objectives.same.type": "SameDescription"}) == 0
    work = tmp_path / "work_dirs/night"
    assert tiny.logged_steps(work)[3]["loss_same"] > 0
    assert json.loads((work / "metrics.json").read_text())["night"]["run"]["unlabelled"] == ["night"]


def test_links_within_the_manual_lead_somewhere():
    pages = [tiny.ROOT / "README.md", tiny.ROOT / "data/README.md", *(tiny.ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
