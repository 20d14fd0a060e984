"""Finished runs' scores, read from their `metrics.json`."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.evaluation.matches import load_matches
from cddmsl.evaluation.storing import METRICS

FILE_NAME = METRICS
START = "start"  # The folder, in a work folder, of the scores before the first step.
VERSION = 1

Role = Literal["labelled", "adaptation", "unseen", "unknown"]
_Percent = Annotated[float, msgspec.Meta(ge=0, le=100.001)]  # A perfect score's sum can end a hair above 100.


class Run(msgspec.Struct, frozen=True):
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
        return msgspec.structs.replace(self, untrained=False)

    @property
    def oracle(self) -> bool:
        return self.method.casefold().startswith("oracle")


@dataclass(frozen=True)
class Benchmark:
    """What a score was measured on. Only scores with equal benchmarks may share a column or a mean."""

    domain: str
    protocol: str
    split: str
    images: int
    classes: frozenset[str]
    fingerprint: str = ""  # Of the images and boxes. Empty if no matches file tells.


@dataclass(frozen=True)
class Score:
    """AP50 in percent. A measured class also has its number of objects."""

    value: float
    interval: tuple[float, float] | None = None
    objects: int | None = None


@dataclass(frozen=True)
class Result:
    """One run on one benchmark. `path` is where the set lay, and `remark` is what a reader must know of the figure."""

    run: Run
    benchmark: Benchmark
    mean: Score
    per_class: Mapping[str, Score] = field(default_factory=dict)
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


class _Class(msgspec.Struct):
    AP50: _Percent
    interval: tuple[_Percent, _Percent] | None
    objects: int


class _Domain(msgspec.Struct):
    AP50: _Percent
    intervals: dict[str, tuple[_Percent, _Percent] | None]
    per_class: dict[str, _Class]
    protocol: str
    classes: list[str]
    path: str
    split: str
    images: Annotated[int, msgspec.Meta(ge=1)]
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
        file = run if run.is_file() or run.name == FILE_NAME else run / FILE_NAME
        files.setdefault(file.resolve(), file)
    results: list[Result] = []
    problems: list[str] = []
    for file in files.values():
        with collect_problems(problems):
            final = _results(file)
            results += _before_training(file, final) + final
    if problems:
        raise InputError(*problems)
    return _with_fingerprints(results)


def _with_fingerprints(results: list[Result]) -> list[Result]:
    """A result without a matches file counts as measured on the images of another with the same description."""
    known = {replace(one.benchmark, fingerprint=""): one.benchmark for one in results if one.benchmark.fingerprint}
    return [replace(result, benchmark=known.get(result.benchmark, result.benchmark)) for result in results]


def _results(file: Path) -> list[Result]:
    """A file's domains are all of one checkpoint, though later tests may have added some under other paths."""
    domains = _read(file)
    recorded = next(iter(domains.values())).run or Run()
    fingerprints = {}
    with suppress(InputError):
        fingerprints = {name: matches.fingerprint for name, matches in load_matches(file).items()}
    return [_result(file, recorded, name, domain, fingerprints.get(name, "")) for name, domain in domains.items()]


def _before_training(file: Path, final: list[Result]) -> list[Result]:
    start = file.parent / START / FILE_NAME
    if file.name != FILE_NAME or not start.exists():
        return []
    both = _with_fingerprints(final + _results(start))
    runs = {result.benchmark: msgspec.structs.replace(result.run, untrained=True) for result in both[: len(final)]}
    return [
        replace(result, run=runs[result.benchmark], remark=f"from {result.run.checkpoint or 'the pretrained weights'}")
        for result in both[len(final) :]
        if result.benchmark in runs
    ]


def _read(file: Path) -> dict[str, _Domain]:
    if not file.is_file():
        raise InputError(f"{file} does not exist. Give the work folder of a run that `cddmsl test` has scored.")
    domains, where = {}, ""
    try:
        for name, domain in msgspec.convert(json.loads(file.read_bytes()), dict[str, dict[str, Any]]).items():
            where = f"domain {name!r}: "
            if isinstance(version := domain.get("version"), int) and version > VERSION:
                raise InputError(f"{file} has format {version}, and this cddmsl reads {VERSION}. Update cddmsl.")
            domains[name] = msgspec.convert(domain, _Domain)
        if not domains:
            raise ValueError("it holds no domain")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"{file} is damaged, or is not a {FILE_NAME} ({where}{error}). Remove it, and run `cddmsl test` again."
        ) from error
    return domains


def _result(file: Path, recorded: Run, name: str, domain: _Domain, fingerprint: str) -> Result:
    folder = file.parent if file.name == FILE_NAME else file
    run = msgspec.structs.replace(
        recorded,
        method=recorded.method or folder.resolve().name,
        labelled=tuple(sorted(recorded.labelled)),
        unlabelled=tuple(sorted(recorded.unlabelled)),
        folder=str(folder),
        untrained=False,
    )
    return Result(
        run,
        Benchmark(name, domain.protocol, domain.split, domain.images, frozenset(domain.classes), fingerprint),
        Score(domain.AP50, domain.intervals.get("AP50")),
        {label: Score(score.AP50, score.interval, score.objects) for label, score in domain.per_class.items()},
        domain.path,
    )
