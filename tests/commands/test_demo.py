import numpy as np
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
    options = tiny.NETWORKS | {"mapper.model.language_model": str(data / "gpt2")}
    scores, checkpoint, picture, page = run_demo(tmp_path, 8, 3, options)
    assert {"clear/AP50", "hazy/AP50", "dusk/AP50"} <= set(scores)
    assert any("loss_region" in step for step in tiny.logged_steps(tmp_path))
    assert Image.open(picture).size == (3 * scenes.WIDTH, 3 * scenes.HEIGHT)
    assert "Its twin: hazy" in page.read_text(encoding="utf-8")
    assert run_demo(tmp_path, 8, 3, options)[:2] == (scores, checkpoint)
