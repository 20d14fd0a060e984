"""The benchmark's baseline does the authors' work, and the same work as the product."""

import importlib

import pytest
import torch

import tiny


@pytest.fixture
def modules(monkeypatch):
    monkeypatch.syspath_prepend(tiny.ROOT / "benchmarks")
    return [importlib.import_module(name) for name in ("baseline", "product", "detector")]


def test_the_baseline_has_the_authors_flops_and_no_more(modules):
    baseline, _, detector = modules
    for own, theirs in zip(baseline.teraflops(baseline.Size()), detector.AUTHORS_TERAFLOPS, strict=True):
        assert 0.98 * theirs < own <= theirs


def test_baseline_and_product_agree(modules):
    baseline, product, _ = modules
    size = baseline.Size((96, 160), 16, 70, (1, 1, 1, 2), 8, 24, 32, 3, 2)
    scene, stock, ours = baseline.Scene.random(size, 3), baseline.Baseline(size), product.Product(size, "fp32")

    expected, found = stock.predict(scene), ours.predict(scene)
    assert len(expected[0]) > 10
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0, check_device=False)

    for first_layer in (stock.teacher.conv1, ours.model._initial[0].conv1):  # Or there is nothing to distil.
        first_layer.weight.neg_()
    expected, found = stock.train_step(scene), ours.train_step(scene)
    assert found["loss_distill"].item() == pytest.approx(expected["loss_distill"].item(), rel=1e-3)
    assert stock.regions == ours.regions == [70, 16]
