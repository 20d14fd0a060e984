"""The scripts behind docs/plus.md."""

import importlib

import numpy as np
import pytest

import tiny
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation import failures
from cddmsl.evaluation.matching import Truth, match


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(tiny.ROOT / "benchmarks")
    return importlib.import_module


def test_seeds_are_averaged_and_intervals_are_paired(script, tmp_path):
    comparison, luck = script("comparison"), np.r_[0, np.random.default_rng(0).normal(0, 9, 200)]
    for name, voc, shifted in (("owlvit_source_0", 80, 50), ("owlvit_plus_0", 80, 52), ("owlvit_plus_1", 78, 54)):
        scores = {"voc": voc + luck} | dict.fromkeys(comparison.SHIFTED, shifted + luck)
        np.savez(tmp_path / f"{name}.npz", minutes=9, steps=(400, 1000), **scores)
    text = comparison.table(tmp_path)
    assert "| 400 + 1,000 | 9 | 79.0 | 53.0 | 53.0 | 53.0 | 53.0 | 53.0 | 52.0, 54.0 |" in text
    assert "| -1.0 (-1.0 to -1.0) | +3.0 (+3.0 to +3.0) |" in text


def test_the_manual_shows_the_table_of_the_records(script):
    assert script("comparison").table(tiny.ROOT / "benchmarks/records") in (tiny.ROOT / "docs/plus.md").read_text()


def test_each_object_has_one_fate(script):
    objects = np.array([[0, 0, 40, 40], [50, 0, 60, 10], [0, 50, 40, 90], [70, 70, 73, 73]], float)
    truth = Truth("", 0, objects, np.zeros(4, int), np.zeros(4, np.uint8))
    boxes = np.array([objects[0], objects[1], [0, 50, 40, 60], objects[3]])
    matched = match(truth, boxes, np.array([0.9, 0.9, 0.9, 0.1]), np.array([0, 1, 0, 0]), PROTOCOLS["coco"])
    counts = script("errors").fates(failures.Tested("", (100, 100), truth, matched), 0.5)
    assert counts.tolist() == [[0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 1, 0]]
