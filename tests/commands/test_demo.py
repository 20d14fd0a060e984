import re
from argparse import Namespace
from functools import partial

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tiny
from cddmsl.cli import demo
from cddmsl.demo import scenes
from cddmsl.report.logs import read_training


@given(st.integers(0, 9999))
def test_every_scene_has_objects_inside_it(seed):
    _, objects = scenes.draw_scene(np.random.default_rng(seed))
    assert objects
    assert all(0 <= x < x + w <= scenes.WIDTH and 0 <= y < y + h <= scenes.HEIGHT for _, (x, y, w, h) in objects)


def test_the_demo_runs_its_whole_pipeline_and_can_be_run_again(data, tmp_path, capsys):
    options = {key: value for key, value in tiny.NETWORKS.items() if not key.startswith(("mapper", "model.v2l"))}
    options |= tiny.prefixed("teacher.options.", tiny.TEACHER) | {"teacher.score_thr": 0.05}
    run = partial(demo.run, Namespace(out=tmp_path), train_scenes=8, test_scenes=3, options=options)
    run()
    table = capsys.readouterr().out.rpartition("AP50  ")[2]
    assert re.match(r" +clear +hazy +dusk\nSource only( +[\d.]+){3}\nCDDMSL\+( +[\d.]+){3}\nOracle", table)
    runs = {name: torch.load(tmp_path / name / "detector.pth")["meta"]["run"] for name in ("cddmsl_plus", "oracle")}
    assert [(run["labelled"], run["unlabelled"]) for run in runs.values()] == [
        (["clear"], ["hazy"]),
        (["clear", "hazy"], []),
    ]
    assert Image.open(tmp_path / "detections.jpg").size == (3 * scenes.WIDTH, 3 * scenes.HEIGHT)
    assert "Source only" in (tmp_path / "report.html").read_text(encoding="utf-8")
    trainings = [read_training(tmp_path / name) for name in ("source_only", "cddmsl_plus")]
    assert trainings[0].differences(trainings[1]) == []
    run()
    assert capsys.readouterr().out.endswith(table)
