"""Matching, AP and the bootstrap, against pycocotools, MMDetection and hand-computed cases."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.datasets.records import Kind, Record
from cddmsl.evaluation.precision import average_precisions, draw_counts
from cddmsl.evaluation.scores import interval, score
from evaluation.references import eval_map_ap, jittered, matched, our_ap, pycocotools_ap, scene

OBJECT, DIFFICULT, CROWD = Kind
VOC = ("voc11", "voc_area")
SEEDED = settings(derandomize=True, database=None, deadline=None)


def assert_same(ours, reference):
    np.testing.assert_allclose(ours, reference, rtol=0, atol=1e-6)


@st.composite
def crowded_scenes(draw, kinds, tied_scores):
    """Whole-pixel boxes on a tiny canvas, so that equal overlaps and overlaps right on a threshold are common."""
    corner, side, label = st.integers(0, 2), st.integers(2, 5), st.integers(0, 1)
    box = st.builds(lambda x, y, w, h, k: (x, y, x + w, y + h, k), corner, corner, side, side, label)
    truth = st.lists(st.tuples(box, st.sampled_from(kinds)), max_size=6)
    images = draw(st.lists(st.tuples(truth, st.lists(box, max_size=9)), min_size=1, max_size=4))
    scores = iter(draw(st.permutations(range(36))))
    step = 12 if tied_scores else 1
    return [
        scene([(*box, kind) for box, kind in truth], [(*box, next(scores) // step / 36) for box in found])
        for truth, found in images
    ]


@settings(SEEDED, max_examples=200)
@given(crowded_scenes([OBJECT, OBJECT, CROWD], tied_scores=True))
def test_coco_equals_pycocotools(scenes):
    assert_same(our_ap(scenes, 2, "coco"), pycocotools_ap(scenes, 2))


@pytest.mark.parametrize("protocol", VOC)
@settings(SEEDED, max_examples=30)
@given(scenes=crowded_scenes([OBJECT, OBJECT, DIFFICULT], tied_scores=False), legacy=st.booleans())
def test_voc_equals_eval_map(protocol, scenes, legacy):
    assert_same(our_ap(scenes, 2, protocol), eval_map_ap(scenes, 2, protocol, legacy))


def row_of_boxes(count):
    return [(20 * n, 0, 20 * n + 10, 10, 0) for n in range(count)]


@pytest.mark.parametrize(("objects", "hits"), [(10, 3), (10, 7), (20, 7), (100, 57), (100, 29)])
def test_a_recall_right_on_a_sampling_point_is_rounded_as_the_references_do(objects, hits):
    boxes = row_of_boxes(objects)
    scenes = [scene([(*box, OBJECT) for box in boxes], [(*box, 1 / (1 + n)) for n, box in enumerate(boxes[:hits])])]
    assert_same(our_ap(scenes, 1, "coco"), pycocotools_ap(scenes, 1))
    assert_same(our_ap(scenes, 1, "voc11"), eval_map_ap(scenes, 1, "voc11"))


def test_only_coco_stops_at_100_detections_of_a_class():
    boxes = [*row_of_boxes(130), (0, 0, 10, 10, 1)]
    scenes = [scene([(*box, OBJECT) for box in boxes], [(*box, 1 / (1 + n)) for n, box in enumerate(boxes)])]
    assert_same(our_ap(scenes, 2, "coco"), pycocotools_ap(scenes, 2))
    assert_same(our_ap(scenes, 2, "coco")[:, 0], [77 / 101, 1])
    assert_same(our_ap(scenes, 2, "voc_area"), 1)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("kind", "extra", "expected"),
    [
        (CROWD, (110, 10, 120, 20), 1),  # Small, but inside the region.
        (CROWD, (190, 0, 290, 100), 0.5),  # Mostly outside it.
        (DIFFICULT, (100, 0, 200, 100), 1),
        (DIFFICULT, (110, 10, 120, 20), 0.5),  # A difficult box is one object, not a region.
    ],
)
def test_crowd_and_difficult_boxes_excuse_detections_in_every_protocol(protocol, kind, extra, expected):
    truth = [(0, 0, 10, 10, 0, OBJECT), (100, 0, 200, 100, 0, kind)]
    twice = [(*extra, 0, 0.9), (*extra, 0, 0.8)] if expected == 1 else [(*extra, 0, 0.9)]
    assert_same(our_ap([scene(truth, [*twice, (0, 0, 10, 10, 0, 0.5)])], 1, protocol), expected)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_object_inside_a_crowd_region_is_still_found(protocol):
    truth = [(0, 0, 100, 100, 0, CROWD), (10, 10, 110, 100, 0, OBJECT)]
    assert_same(our_ap([scene(truth, [(10, 10, 100, 100, 0, 0.9)])], 1, protocol)[:, 0], 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [(np.nan, 0, 10, 10), (0, 0, np.inf, np.inf), (5, 5, 5, 5), (10, 10, 0, 0)])
def test_an_empty_or_non_finite_detection_is_a_false_positive(bad):
    truth = [(0, 0, 10, 10, 0, OBJECT), (0, 0, 20, 20, 0, CROWD)]
    assert_same(our_ap([scene(truth, [(*bad, 0, 0.9), (0, 0, 10, 10, 0, 0.5)])], 1, "coco"), 0.5)


def random_scenes(images, seed):
    """Three classes, of which the last is so rare that many resamples lack it."""
    generator = np.random.default_rng(seed)
    records = []
    for n in range(images):
        corners = generator.uniform(0, 60, (generator.integers(n == 0, 6), 2))
        labels, kinds = generator.integers(2, size=len(corners)), generator.choice([0, 0, 0, 1, 2], len(corners))
        if n == 0:
            labels[0], kinds[0] = 2, OBJECT
        records.append(Record(Path(f"{n}.jpg"), (100, 100), np.hstack([corners, corners + 30]), labels, kinds))
    return jittered(records, 3, seed, noise=0.08)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_bootstrap_equals_scoring_each_resample_from_scratch(protocol):
    scenes = random_scenes(14, seed=1)
    if protocol == "coco":  # pycocotools has no difficult boxes.
        scenes = [one._replace(kinds=np.where(one.kinds == DIFFICULT, CROWD, one.kinds)) for one in scenes]
    counts = draw_counts(len(scenes), resamples=40, seed=3)
    resampled = [[one for one, times in zip(scenes, row, strict=True) for _ in range(times)] for row in counts]
    oracle = np.array([pycocotools_ap(s, 3) if protocol == "coco" else our_ap(s, 3, protocol) for s in resampled])
    assert 0 < np.isnan(oracle[:, 2, 0]).sum() < 40
    matches = matched(scenes, 3, protocol)
    assert_same(average_precisions(matches, counts), oracle)
    means = 100 * np.nanmean(oracle[:, :, 0], axis=1)
    assert_same(interval(score(matches, 40, seed=3).means["AP50"]), np.percentile(means[1:], [2.5, 97.5]))


def test_resamples_are_seeded_draws_of_as_many_images():
    counts = draw_counts(50, 200, seed=0)
    assert (counts[0] == 1).all()
    assert (counts.sum(axis=1) == 50).all()
    assert (counts[1:] == 0).mean() == pytest.approx((1 - 1 / 50) ** 50, abs=0.02)
    assert np.array_equal(counts, draw_counts(50, 200, seed=0))
    assert not np.array_equal(counts, draw_counts(50, 200, seed=1))


@pytest.mark.filterwarnings("error")
def test_resamples_without_any_object_are_left_out_of_the_interval():
    scenes = [scene([(0, 0, 9, 9, 0, OBJECT)], [(0, 0, 9, 9, 0, 1)]), scene([], [])]
    assert interval(score(matched(scenes, 1, "coco")).means["AP"]) == [100, 100]
