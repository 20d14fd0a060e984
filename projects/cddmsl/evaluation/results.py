"""Finished runs' scores, read from their `metrics.json`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.evaluation.files import METRICS, load_json
from cddmsl.evaluation.matches import load_matches

START = "start"  # The folder, in a work folder, of the scores before the first step.

Role = Literal["labelled", "adaptation", "unseen", "unknown"]
_Percent = Annotated[float, Meta(ge=0, le=100.001)]  # A perfect score's sum can end a hair above 100.


class Run(Struct, frozen=True):
    """One checkpoint, or one of the paper's systems. Runs with equal settings still differ in `folder`.

    Attributes:
        labelled, unlabelled: sorted names. Both are empty if the file does not say what the run was trained on.
        folder: None for the paper's systems.
        untrained: the same run before its first step.
    """

    method: str = ""
    labelled: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    config: str | None = None
    checkpoint: str | None = None
    trial: bool = False
    folder: str | None = None
    untrained: bool = False

    @property
    def published(self) -> bool:
        return self.folder is None

    @property
    def trained(self) -> "Run":
        return replace(self, untrained=False)

    @property
    def oracle(self) -> bool:
        return self.method.casefold().startswith("oracle")


class Benchmark(Struct, frozen=True):
    """What a score was measured on. Only scores with equal benchmarks may share a column or a mean."""

    domain: str
    protocol: str
    split: str
    images: int
    classes: frozenset[str]
    fingerprint: str = ""  # Of the images and boxes. Empty if no matches file tells.


class Score(Struct, frozen=True):
    """AP50 in percent. A measured class also has its number of objects."""

    value: _Percent = field(name="AP50")
    interval: tuple[_Percent, _Percent] | None = None
    objects: int = 0


class Result(Struct, frozen=True):
    """One run on one benchmark. `path` is where the set lay, and `remark` is what a reader must know of the figure."""

    run: Run
    benchmark: Benchmark
    mean: Score
    per_class: Mapping[str, Score] = {}
    path: str = ""
    remark: str = ""

    @property
    def role(self) -> Role:
        """What training saw of the test domain, as far as names tell."""
        if self.run.untrained:
            return "unseen"
        if self.benchmark.domain in self.run.labelled:
            return "labelled"
        if self.benchmark.domain in self.run.unlabelled:
            return "labelled" if self.run.oracle else "adaptation"
        return "unseen" if self.run.labelled else "unknown"


class _Domain(Struct):
    AP50: _Percent
    intervals: dict[str, tuple[_Percent, _Percent] | None]
    per_class: dict[str, Score]
    protocol: str
    classes: list[str]
    path: str
    split: str
    images: Annotated[int, Meta(ge=1)]
    version: Literal[1]
    run: Run | None = None

    def __post_init__(self) -> None:
        if not self.classes or sorted(self.classes) != sorted(self.per_class):
            raise ValueError("`classes` and `per_class` do not name the same classes")


def load_results(runs: Iterable[Path]) -> list[Result]:
    """Read runs, each given as its work folder or its metrics file. One that is named twice counts once.

    A run's scores before training, where it has them on the same benchmarks, come before its final ones.
    """
    files: dict[Path, Path] = {}
    for run in runs:
        file = run if run.is_file() or run.name == METRICS else run / METRICS
        files.setdefault(file.resolve(), file)
    results: list[Result] = []
    problems: list[str] = []
    for file in files.values():
        with collect_problems(problems):
            final = _read(file)
            results += _before_training(file, final) + final
    if problems:
        raise InputError(*problems)
    return _with_fingerprints(results)


def _read(file: Path) -> list[Result]:
    """A file's domains are all of one checkpoint, though later tests may have added some under other paths."""
    domains = load_json(file, Annotated[dict[str, _Domain], Meta(min_length=1)])
    folder = file.parent if file.name == METRICS else file
    run = next(iter(domains.values())).run or Run()
    run = replace(run, method=run.method or folder.resolve().name, folder=str(folder), untrained=False)
    run = replace(run, labelled=tuple(sorted(run.labelled)), unlabelled=tuple(sorted(run.unlabelled)))
    fingerprints = {}
    with suppress(InputError):
        fingerprints = {name: matches.fingerprint for name, matches in load_matches(file).items()}
    results = []
    for name, domain in domains.items():
        classes, mean = frozenset(domain.classes), Score(domain.AP50, domain.intervals.get("AP50"))
        benchmark = Benchmark(name, domain.protocol, domain.split, domain.images, classes, fingerprints.get(name, ""))
        results.append(Result(run, benchmark, mean, domain.per_class, domain.path))
    return results


def _before_training(file: Path, final: list[Result]) -> list[Result]:
    start = file.parent / START / METRICS
    if file.name != METRICS or not start.exists():
        return []
    both = _with_fingerprints(final + _read(start))
    runs = {result.benchmark: replace(result.run, untrained=True) for result in both[: len(final)]}
    return [
        replace(result, run=runs[result.benchmark], remark=f"from {result.run.checkpoint or 'the pretrained weights'}")
        for result in both[len(final) :]
        if result.benchmark in runs
    ]


def _with_fingerprints(results: list[Result]) -> list[Result]:
    """A result without a matches file counts as measured on the images of another with the same description."""
    known = {replace(one.benchmark, fingerprint=""): one.benchmark for one in results if one.benchmark.fingerprint}
    return [replace(result, benchmark=known.get(result.benchmark, result.benchmark)) for result in results]
