"""The script behind the comparison in docs/measurements.md."""

import importlib

import numpy as np
import pytest

import tiny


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


def test_the_stored_records_give_a_row_for_each_system(script):
    comparison = script("comparison")
    text = comparison.table(tiny.ROOT / "benchmarks/records")
    assert all(f"| {system.title} |" in text for system in comparison.SYSTEMS.values())
