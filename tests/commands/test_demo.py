import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tiny
from cddmsl.demo import scenes
from cddmsl.demo.experiment import run_demo


@given(st.integers(0, 9999))
def test_every_scene_has_objects_inside_it(seed):
    _, objects = scenes.draw_scene(np.random.default_rng(seed))
    assert objects
    assert all(0 <= x < x + w <= scenes.WIDTH and 0 <= y < y + h <= scenes.HEIGHT for _, (x, y, w, h) in objects)


def test_the_demo_runs_its_whole_pipeline_and_can_be_run_again(data, tmp_path):
    options = {key: value for key, value in tiny.NETWORKS.items() if not key.startswith("mapper")}
    options |= tiny.prefixed("teacher.options.", tiny.TEACHER) | {"teacher.score_thr": 0.05}
    scores, checkpoint, picture, page = run_demo(tmp_path, 8, 3, options)
    assert list(scores) == ["Source only", "CDDMSL+", "Oracle"]
    assert all(list(own) == ["clear", "hazy", "dusk"] for own in scores.values())
    runs = {name: torch.load(tmp_path / name / "detector.pth")["meta"]["run"] for name in ("cddmsl_plus", "oracle")}
    assert [(run["labelled"], run["unlabelled"]) for run in runs.values()] == [
        (["clear"], ["hazy"]),
        (["clear", "hazy"], []),
    ]
    assert Image.open(picture).size == (3 * scenes.WIDTH, 3 * scenes.HEIGHT)
    assert "had the same labelled sets and no unlabelled ones" in (text := page.read_text(encoding="utf-8"))
    assert "They also differ" not in text
    assert run_demo(tmp_path, 8, 3, options)[:2] == (scores, checkpoint)
