"""Results arranged as tables. All text here is plain; each format escapes it in its own way."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple

from cddmsl.evaluation.results import Result, Role, Run, Score
from cddmsl.evaluation.tables import one_decimal

Kind = Literal["domains", "classes", "stability"]
Record = dict[str, str | float | None]

_MARKS: dict[Role, str] = {"adaptation": "†", "labelled": "‡"}
_LEGEND: dict[Role, str] = {
    "adaptation": "† marks adaptation: the run was trained on images of this domain without their labels.",
    "labelled": "‡ means that the run was trained on images of this domain with their labels.",
    "unseen": "A score without a mark means that the run was not trained on a domain of this name.",
}
_FLAGS = {
    "paper": "(paper) marks figures from the CDDMSL paper, which were not measured here. Their protocols are inferred "
    "from the authors' code.",
    "trial": "(trial) marks a run of a few steps that checks the setup. Its scores say nothing about the method.",
    "target labels": "(target labels) marks an oracle. It was trained with labels that the other methods do not get.",
    "start": "(start) marks the run's detector before its first training step.",
}
_DELTA = "Unseen is the method's mean over runs that had other unlabelled domains. Delta is Adapted minus Unseen."
_METHOD_ORDER = ("F-RCNN", "R-CLIP", "Adaptive MT", "DVA", "Caption-PL", "L_img", "L_inst", "L_img + L_inst", "CDDMSL")
_RUN_HEADER = ("Labelled", "Unlabelled", "Method", "Run")


class Number(NamedTuple):
    """A cell in percent, with the mark of the note that applies to it."""

    value: float
    mark: str = ""

    def __str__(self) -> str:
        return one_decimal(self.value) + self.mark


Cell = str | Number | None


@dataclass(frozen=True)
class Table:
    """One table of the report, in no particular format.

    Attributes:
        groups: the rows, in one list per setting. None is a score that does not exist.
        records: the same scores for programs, unrounded, each with all that it depends on.
    """

    kind: Kind
    title: str
    header: list[str]
    groups: list[list[list[Cell]]]
    notes: list[str]
    records: list[Record]

    @property
    def rows(self) -> list[list[Cell]]:
        return [row for group in self.groups for row in group]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds scores."""
        return [any(isinstance(cell, Number) for cell in column) for column in zip(*self.rows, strict=True)]


def build_tables(results: Sequence[Result]) -> list[Table]:
    """Domains by method for each labelled source, classes for each benchmark, and stability if any is defined."""
    builder = _Builder(results)
    ordered = sorted(results, key=lambda result: _row_order(result.run))
    sources = dict.fromkeys(result.run.labelled for result in results)
    tables = [builder.domains([one for one in ordered if one.run.labelled == source]) for source in sources]
    tables += [builder.classes([one for one in ordered if one.benchmark == column]) for column in builder.columns]
    return [table for table in (*tables, builder.stability(ordered)) if table.rows]


def run_numbers(results: Sequence[Result]) -> dict[Run, int]:
    """The measured runs, numbered in the order in which they were given."""
    measured = dict.fromkeys(result.run.trained for result in results if not result.run.published)
    return {run: number for number, run in enumerate(measured, 1)}


class _Builder:
    """Gives each run and benchmark one label, which holds across all tables."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.numbers = {run: str(number) for run, number in run_numbers(results).items()}
        variants = _grouped((benchmark.domain, benchmark) for benchmark in dict.fromkeys(r.benchmark for r in results))
        self.columns = {
            benchmark: f"{benchmark.domain} (variant {number})" if len(benchmarks) > 1 else benchmark.domain
            for benchmarks in variants
            for number, benchmark in enumerate(benchmarks, 1)
        }

    def domains(self, results: list[Result]) -> Table:
        means = {(result.run, result.benchmark): _mean(result) for result in results}
        columns = [benchmark for benchmark in self.columns if any(one.benchmark == benchmark for one in results)]
        rows = [
            (run.unlabelled, [*self._describe(run)[1:], *(means.get((run, benchmark)) for benchmark in columns)])
            for run in dict.fromkeys(result.run for result in results)
        ]
        title = f"AP50 by domain (labelled: {self._describe(results[0].run)[0]})"
        header = [*_RUN_HEADER[1:], *(self.columns[benchmark] for benchmark in columns)]
        records = [self._record(result) | _figures(result.mean) for result in results]
        return Table("domains", title, header, _grouped(rows), self._notes(results), records)

    def classes(self, results: list[Result]) -> Table:
        names = list(dict.fromkeys(name for result in results if not result.run.published for name in result.per_class))
        rows, records = [], []
        for result in results:
            run, scores = result.run, result.per_class
            cells = [Number(scores[name].value) if name in scores else None for name in names]
            interval = " to ".join(map(one_decimal, result.mean.interval or ())) or None
            rows.append(((run.labelled, run.unlabelled), [*self._describe(run), *cells, _mean(result), interval]))
            records += [self._record(result) | {"class": name} | _figures(score) for name, score in scores.items()]
        title = f"AP50 by class on {self.columns[results[0].benchmark]}"
        header = [*_RUN_HEADER, *names, "Mean", "95% interval"]
        return Table("classes", title, header, _grouped(rows), self._notes(results), records)

    def stability(self, results: list[Result]) -> Table:
        """The paper's delta: how much of a method's score on a domain comes from having seen it unlabelled."""
        rows: list[list[Cell]] = []
        records, used = [], []
        for adapted, unseen in _adapted_and_unseen(results):
            # Each setting counts once, however often it was run.
            unseen_mean = fmean(map(fmean, _grouped((one.run.unlabelled, one.mean.value) for one in unseen)))
            delta, runs = adapted.mean.value - unseen_mean, [result.run for result in unseen]
            others = "; ".join(self.numbers.get(run) or f"paper, {' + '.join(run.unlabelled)}" for run in runs)
            figures = [_mean(adapted), Number(unseen_mean), Number(delta)]
            rows.append([*self._describe(adapted.run), self.columns[adapted.benchmark], others, *figures])
            record = self._record(adapted) | {"AP50": adapted.mean.value, "unseen_AP50": unseen_mean, "delta": delta}
            record["unseen_runs"] = others
            record["unseen_configs"] = "; ".join(run.config or "" for run in runs if not run.published)
            record["unseen_checkpoints"] = "; ".join(run.checkpoint or "" for run in runs if not run.published)
            records.append(record)
            used += [adapted, *unseen]
        header = [*_RUN_HEADER, "Domain", "Unseen in runs", "Adapted", "Unseen", "Delta"]
        return Table("stability", "Stability", header, [rows], [_DELTA, *self._notes(used)], records)

    def _describe(self, run: Run) -> list[str]:
        """The cells under `_RUN_HEADER`."""
        return [
            " + ".join(run.labelled) or "not recorded",
            " + ".join(run.unlabelled) or ("none" if run.labelled else "not recorded"),
            f"{run.method} ({', '.join(_flags(run))})" if _flags(run) else run.method,
            self.numbers.get(run.trained, "paper"),
        ]

    def _record(self, result: Result) -> Record:
        run, benchmark = result.run, result.benchmark
        return {
            "run": self.numbers.get(run.trained, "paper"),
            "method": run.method,
            "labelled": " + ".join(run.labelled),
            "unlabelled": " + ".join(run.unlabelled),
            "oracle": run.oracle,
            "trial": run.trial,
            "folder": run.folder,
            "config": run.config,
            "checkpoint": None if run.untrained else run.checkpoint,
            "domain": self.columns[benchmark],
            "role": result.role,
            "protocol": benchmark.protocol,
            "split": benchmark.split,
            "images": benchmark.images,
            "classes": "; ".join(sorted(benchmark.classes)),
            "path": result.path,
            "remark": result.remark,
            "start": run.untrained,
        }

    def _notes(self, results: list[Result]) -> list[str]:
        runs = {result.run for result in results}
        notes = [text for role, text in _LEGEND.items() if any(result.role == role for result in results)]
        notes += [text for flag, text in _FLAGS.items() if any(flag in _flags(run) for run in runs)]
        for benchmark, column in self.columns.items():
            if scored := [result for result in results if result.benchmark == benchmark]:
                paths = ", ".join(dict.fromkeys(result.path for result in scored if result.path)) or "the paper"
                notes.append(
                    f"The test set {column} comes from {paths}. It has {benchmark.images} images (split "
                    f"{benchmark.split}), and is scored with the protocol {benchmark.protocol} on these classes: "
                    f"{', '.join(sorted(benchmark.classes))}."
                )
                if benchmark.fingerprint and column != benchmark.domain:
                    notes[-1] += f" The fingerprint of its images and boxes is {benchmark.fingerprint[:8]}."
        notes += [
            f"Run {number} is in the folder {run.folder}. Its config is {run.config or 'not recorded'}, and its "
            f"checkpoint is {run.checkpoint or 'not recorded'}."
            for run, number in self.numbers.items()
            if run in runs
        ]
        for group in _grouped((result.remark, result) for result in results if result.run.published):
            figures = dict.fromkeys(f"{result.run.method} on {result.benchmark.domain}" for result in group)
            notes.append(f"For {', '.join(figures)}, the source is the paper's {group[0].remark}.")
        return notes


def _adapted_and_unseen(results: list[Result]) -> Iterator[tuple[Result, list[Result]]]:
    """Each run on its unlabelled domain, with the same method's runs that had other unlabelled domains.

    Trials, oracles, untrained and source-only runs take no part. The paper's figures never mix with others.
    """
    counted = [one for one in results if one.run.unlabelled and not (one.run.trial or one.run.oracle)]
    for group in _grouped(((r.run.labelled, r.run.method, r.run.published, r.benchmark), r) for r in counted):
        if unseen := [result for result in group if result.role == "unseen" and not result.run.untrained]:
            yield from ((result, unseen) for result in group if result.role == "adaptation")


def _flags(run: Run) -> list[str]:
    holds = {"paper": run.published, "trial": run.trial, "target labels": run.oracle, "start": run.untrained}
    return [flag for flag in holds if holds[flag]]


def _row_order(run: Run) -> tuple:
    """Source-only runs first, and methods as in the paper, so that its figure follows the measured ones."""
    rank = _METHOD_ORDER.index(run.method) if run.method in _METHOD_ORDER else len(_METHOD_ORDER)
    return run.labelled, len(run.unlabelled), run.unlabelled, run.oracle, rank, run.method, run.published


def _grouped(keyed: Iterable[tuple[Hashable, Any]]) -> list[list]:
    """The values that share a key, in the order in which the keys first appear."""
    groups: dict[Hashable, list] = {}
    for key, value in keyed:
        groups.setdefault(key, []).append(value)
    return list(groups.values())


def _mean(result: Result) -> Number:
    return Number(result.mean.value, _MARKS.get(result.role, ""))


def _figures(score: Score) -> Record:
    low, high = score.interval or (None, None)
    return {"AP50": score.value, "low": low, "high": high}
