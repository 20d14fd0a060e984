"""Hits, false alarms and missed objects, against a count by hand and against matching again."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.datasets.records import Kind
from cddmsl.evaluation import failures
from cddmsl.evaluation.failures import Mark, Tally, find_failures
from cddmsl.evaluation.matching import Truth, match
from cddmsl.evaluation.precision import precision_curves
from evaluation.references import matched, pycocotools_ap, scene

OBJECT, DIFFICULT, CROWD = Kind
CLASSES = ["a", "b"]


def failures_of(scenes, protocol="coco"):
    images = []
    for number, one in enumerate(scenes):
        truth = Truth("set", number, *one[:3])
        images.append(failures.Tested(f"{number}.png", (100, 100), truth, match(truth, *one[3:], PROTOCOLS[protocol])))
    return find_failures(images, CLASSES)


def test_a_count_by_hand():
    small, medium, large = (0, 0, 4, 4), (10, 10, 20, 20), (40, 40, 90, 90)
    found = failures_of(
        [
            scene([(*large, 0, OBJECT), (*medium, 1, OBJECT)], [(*large, 0, 0.875), (*medium, 1, 0.5)]),
            scene(
                [(*small, 0, OBJECT), (*medium, 0, DIFFICULT), (*large, 1, CROWD)],
                [(*medium, 0, 0.9), (50, 50, 60, 60, 1, 0.9), (90, 0, 120, 9, 1, 0.75)],
            ),
            scene([], [(*small, 0, 0.25)]),
        ]
    )
    assert found.threshold == 0.5  # F1 is 2/4, 2/5, 4/6 and 4/7 at the four scores that count.
    assert (found.total, found.classes) == (Tally(2, 1, 1), {"a": Tally(1, 0, 1), "b": Tally(1, 1, 0)})
    assert found.sizes == [(0, 1), (1, 1), (1, 1)]
    (best,), (worst,) = found.best, found.worst
    assert (best.file, best.marks) == ("0.png", [Mark("hit", "a", large, 0.875), Mark("hit", "b", medium, 0.5)])
    assert (worst.file, worst.marks) == (
        "1.png",
        [Mark("false", "b", (90, 0, 100, 9), 0.75), Mark("missed", "a", small)],
    )


def test_a_detector_that_finds_nothing_misses_everything():
    found = failures_of([scene([(0, 0, 9, 9, 0, OBJECT)] * 100, [])])
    assert (found.total, found.best, found.worst[0].tally.missed) == (Tally(0, 0, 100), [], 100)
    assert len(found.worst[0].marks) < 100


_BOX = st.builds(lambda x, w, label: (x, 0, x + w, 4, label), st.integers(0, 3), st.integers(2, 5), st.integers(0, 1))
_SCENES = st.lists(
    st.builds(
        lambda truth, found: scene([(*box, kind) for box, kind in truth], [(*box, n / 4) for box, n in found]),
        st.lists(st.tuples(_BOX, st.sampled_from([OBJECT, OBJECT, CROWD])), min_size=1, max_size=4),
        st.lists(st.tuples(_BOX, st.integers(1, 4)), max_size=6),
    ),
    min_size=1,
    max_size=8,
).filter(lambda scenes: any(OBJECT in one.kinds for one in scenes))


@given(_SCENES, st.sampled_from(list(PROTOCOLS)))
def test_counts_are_those_of_a_detector_with_that_threshold_and_no_other_is_better(scenes, protocol):
    def tally(threshold):
        cut = [one._make([*one[:3], *(part[one.found_scores >= threshold] for part in one[3:])]) for one in scenes]
        kept = matched(cut, 2, protocol)
        hits, excused = (int(np.sum(kept.outcomes[key] & 1)) for key in ("hit", "excused"))
        return Tally(hits, len(kept.outcomes) - hits - excused, int(kept.objects.sum()) - hits)

    def f1(one):
        return 2 * one.hits / (2 * one.hits + one.false_alarms + one.missed)

    found = failures_of(scenes, protocol)
    assert found.total == tally(found.threshold)
    assert f1(found.total) == max(f1(tally(n / 4)) for n in range(1, 5))
    assert np.sum(found.sizes, axis=0).tolist() == [found.total.hits, found.total.objects]
    examples = found.best + found.worst
    assert len({example.file for example in examples}) == len(examples)
    for example in examples:
        assert Tally(*map([mark.kind for mark in example.marks].count, ("hit", "false", "missed"))) == example.tally


@given(_SCENES)
def test_the_area_under_a_drawn_curve_is_pycocotools_ap50(scenes):
    areas = [curve.mean() for curve in precision_curves(matched(scenes, 2, "coco")).values()]
    reference = pycocotools_ap(scenes, 2)[:, 0]
    assert areas == pytest.approx(reference[~np.isnan(reference)].tolist())
