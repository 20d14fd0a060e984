"""The paper's figures, for the systems that this project can also train."""

from collections.abc import Sequence
from typing import NamedTuple

from cddmsl.common.names import PRESETS, ClassList
from cddmsl.evaluation.results import Benchmark, Result, Run, Score


class _Figure(NamedTuple):
    mean: float
    remark: str
    per_class: tuple[float | None, ...] = ()


_CITY, _VOC = ("city",), ("voc2007", "voc2012")
_ART_CLASSES = ("bicycle", "bird", "car", "cat", "dog", "person")
# Protocol, split, images and classes.
# The paper gives only the IoU threshold. The protocols, and the three fog densities, follow the authors' code.
_TEST_SETS = {
    "foggy": ("coco", "val, beta 0.005 + 0.01 + 0.02", 1500, PRESETS["cityscapes"]),
    "bdd": ("coco", "val", 10000, tuple(name for name in PRESETS["cityscapes"] if name != "train")),
    "clipart": ("voc_area", "test", 500, PRESETS["voc"]),
    "watercolor": ("voc_area", "test", 1000, _ART_CLASSES),
    "comic": ("voc_area", "test", 1000, _ART_CLASSES),
}
# The means on Clipart, Watercolor and Comic, by method and unlabelled domain.
_ART_MEANS = {
    ("F-RCNN", None): (24.1, 41.2, 17.9),
    ("R-CLIP", None): (33.3, 44.7, 34.2),
    ("Adaptive MT", "clipart"): (30.5, 40.6, 22.2),
    ("DVA", "clipart"): (36.6, 45.6, 38.1),
    ("Caption-PL", "clipart"): (35.2, 45.0, 36.4),
    ("CDDMSL", "clipart"): (40.4, 49.8, 45.9),
    ("Adaptive MT", "watercolor"): (29.0, 43.7, 24.3),
    ("DVA", "watercolor"): (32.6, 43.9, 34.2),
    ("Caption-PL", "watercolor"): (30.1, 44.2, 30.3),
    ("CDDMSL", "watercolor"): (38.7, 49.7, 43.5),
    ("Adaptive MT", "comic"): (25.7, 42.3, 23.4),
    ("DVA", "comic"): (35.9, 45.9, 35.9),
    ("Caption-PL", "comic"): (34.7, 42.1, 34.2),
    ("CDDMSL", "comic"): (39.8, 49.4, 46.3),
}
_QUOTED = "Table 3, which quotes it from other work. The figure for car is unreadable there"
_DIVIDED = "Table 2, which divides the sum of the 7 classes by 8. Their true mean is 22.4"
_FIGURES = {
    Run("F-RCNN", _CITY): {
        "foggy": _Figure(28.3, _QUOTED, (36.9, 36.1, None, 21.7, 32.3, 9.2, 21.5, 32.4)),
        "bdd": _Figure(19.6, _DIVIDED, (27.9, 27.5, 43.1, 16.6, 15.1, 5.6, 21.0)),
    },
    Run("R-CLIP", _CITY): {
        "foggy": _Figure(41.6, "Table 3", (46.5, 51.8, 57.6, 27.3, 45.1, 19.7, 34.8, 50.2)),
        "bdd": _Figure(26.1, "Table 2", (40.6, 31.3, 47.9, 16.8, 12.0, 11.2, 23.2)),
    },
    Run("CDDMSL", _CITY, ("foggy",)): {
        "foggy": _Figure(49.1, "Table 3", (50.5, 55.1, 66.9, 35.0, 56.2, 33.5, 41.0, 54.3)),
        "bdd": _Figure(27.1, "Table 2, whose classes average 27.2", (41.4, 31.7, 49.8, 18.1, 11.4, 12.4, 25.6)),
    },
    **{
        Run(method, _VOC, (unlabelled,) if unlabelled else ()): {
            domain: _Figure(mean, "Table 4a" if domain == unlabelled else "Table 1")
            for domain, mean in zip(("clipart", "watercolor", "comic"), means, strict=True)
        }
        for (method, unlabelled), means in _ART_MEANS.items()
    },
}
_FIGURES[Run("R-CLIP", _VOC)]["clipart"] = _Figure(33.3, "Table 4a, although Table 1 has 33.9 and Table 4b has 32.3")


def published_beside(results: Sequence[Result]) -> list[Result]:
    """The paper's results wherever a full run has the same training domains and the same benchmark."""
    measured = dict.fromkeys(
        (result.run.labelled, result.run.unlabelled, result.benchmark) for result in results if not result.run.trial
    )
    published = []
    for labelled, unlabelled, benchmark in measured:
        if (classes := _classes_in_papers_order(benchmark)) is None:
            continue
        for run, figures in _FIGURES.items():
            if (run.labelled, run.unlabelled) == (labelled, unlabelled) and (figure := figures.get(benchmark.domain)):
                pairs = zip(classes, figure.per_class, strict=False)  # The art sets have means only.
                per_class = {name: Score(value) for name, value in pairs if value is not None}
                published.append(Result(run, benchmark, Score(figure.mean), per_class, remark=figure.remark))
    return published


def _classes_in_papers_order(benchmark: Benchmark) -> list[str] | None:
    """The benchmark's own spellings of the paper's classes, or None unless it is the paper's test set."""
    test_set = _TEST_SETS.get(benchmark.domain)
    if test_set is None or test_set[:3] != (benchmark.protocol, benchmark.split, benchmark.images):
        return None
    papers = ClassList(test_set[3])
    names = {papers.index(name): name for name in benchmark.classes}
    if None in names or not len(names) == len(papers) == len(benchmark.classes):
        return None
    return [names[index] for index in range(len(papers))]
