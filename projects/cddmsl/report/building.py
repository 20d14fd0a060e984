"""Results arranged as tables. All text here is plain; each format escapes it in its own way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cddmsl.evaluation.results import Benchmark, Result, Role, Run, Score
from cddmsl.report.stability import Stability, stabilities

Kind = Literal["domains", "classes", "stability"]
Record = dict[str, str | float | None]

_MARKS: dict[Role, str] = {"adaptation": "†", "labelled": "‡"}
_LEGEND: dict[Role, str] = {
    "adaptation": "† Adaptation: the run saw this domain without labels.",
    "labelled": "‡ The run saw this domain with labels.",
    "unseen": "No mark: the run trained on no domain of this name.",
}
_METHOD_ORDER = ("F-RCNN", "R-CLIP", "Adaptive MT", "DVA", "Caption-PL", "L_img", "L_inst", "L_img + L_inst", "CDDMSL")
_RUN_HEADER = ("Labelled", "Unlabelled", "Method", "Run")


class Number(NamedTuple):
    """A cell in percent, with the mark of the note that applies to it."""

    value: float
    mark: str = ""

    def __str__(self) -> str:
        return f"{round(self.value, 1) + 0.0:.1f}{self.mark}"  # Adding zero turns -0.0 into 0.0.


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


def build_tables(results: Sequence[Result]) -> list[Table]:
    """Domains by method for each labelled source, classes for each benchmark, and stability if any is defined."""
    builder = _Builder(results)
    ordered = sorted(results, key=lambda result: _row_order(result.run))
    tables = [
        builder.domains([result for result in ordered if result.run.labelled == labelled])
        for labelled in dict.fromkeys(result.run.labelled for result in results)
    ]
    tables += [
        builder.classes([result for result in ordered if result.benchmark == benchmark])
        for benchmark in builder.columns
    ]
    if found := stabilities(ordered):
        tables.append(builder.stability(found))
    return tables


class _Builder:
    """Gives each run and benchmark one label, which holds across all tables."""

    def __init__(self, results: Sequence[Result]) -> None:
        measured = dict.fromkeys(result.run.trained for result in results if not result.run.published)
        self.numbers = {run: str(number) for number, run in enumerate(measured, 1)}
        variants: dict[str, list[Benchmark]] = {}
        for benchmark in dict.fromkeys(result.benchmark for result in results):
            variants.setdefault(benchmark.domain, []).append(benchmark)
        self.columns = {
            benchmark: f"{domain} (variant {number})" if len(benchmarks) > 1 else domain
            for domain, benchmarks in variants.items()
            for number, benchmark in enumerate(benchmarks, 1)
        }

    def domains(self, results: list[Result]) -> Table:
        by_cell = {(result.run, result.benchmark): result for result in results}
        columns = [benchmark for benchmark in self.columns if any(key[1] == benchmark for key in by_cell)]
        rows: dict[Run, list[Cell]] = {
            run: [*self._describe(run)[1:], *(_mean(by_cell.get((run, benchmark))) for benchmark in columns)]
            for run, _ in by_cell
        }
        return Table(
            "domains",
            f"AP50 by domain (labelled: {self._describe(results[0].run)[0]})",
            [*_RUN_HEADER[1:], *(self.columns[benchmark] for benchmark in columns)],
            _by_setting(rows.items()),
            self._notes(results),
            [self._record(result) | _figures(result.mean) for result in results],
        )

    def classes(self, results: list[Result]) -> Table:
        names = list(dict.fromkeys(name for result in results if not result.run.published for name in result.per_class))
        rows: list[tuple[Run, list[Cell]]] = []
        for result in results:
            cells = [Number(result.per_class[name].value) if name in result.per_class else None for name in names]
            interval = " to ".join(str(Number(end)) for end in result.mean.interval or ()) or None
            rows.append((result.run, [*self._describe(result.run), *cells, _mean(result), interval]))
        return Table(
            "classes",
            f"AP50 by class on {self.columns[results[0].benchmark]}",
            [*_RUN_HEADER, *names, "Mean", "95% interval"],
            _by_setting(rows),
            self._notes(results),
            [
                self._record(result) | {"class": name} | _figures(score)
                for result in results
                for name, score in result.per_class.items()
            ],
        )

    def stability(self, found: list[Stability]) -> Table:
        rows: list[list[Cell]] = []
        records: list[Record] = []
        for one in found:
            adapted, unseen = one.adapted, [result.run for result in one.unseen]
            others = "; ".join(self.numbers.get(run) or f"paper, {' + '.join(run.unlabelled)}" for run in unseen)
            figures = [_mean(adapted), Number(one.unseen_mean), Number(one.delta)]
            rows.append([*self._describe(adapted.run), self.columns[adapted.benchmark], others, *figures])
            records.append(
                self._record(adapted)
                | {"AP50": adapted.mean.value, "unseen_AP50": one.unseen_mean, "delta": one.delta}
                | {
                    "unseen_runs": others,
                    "unseen_configs": "; ".join(run.config or "" for run in unseen if not run.published),
                    "unseen_checkpoints": "; ".join(run.checkpoint or "" for run in unseen if not run.published),
                }
            )
        used = [result for one in found for result in (one.adapted, *one.unseen)]
        meaning = "Delta is Adapted minus Unseen, the method's mean over the other unlabelled settings listed."
        return Table(
            "stability",
            "Stability",
            [*_RUN_HEADER, "Domain", "Unseen in runs", "Adapted", "Unseen", "Delta"],
            [rows],
            [meaning, *self._notes(used)],
            records,
        )

    def _describe(self, run: Run) -> list[str]:
        """The cells under `_RUN_HEADER`."""
        flags = [flag for flag, holds in (("paper", run.published), ("trial", run.trial)) if holds]
        flags += ["target labels"] if run.oracle else []
        flags += ["start"] if run.untrained else []
        return [
            " + ".join(run.labelled) or "not recorded",
            " + ".join(run.unlabelled) or ("none" if run.labelled else "not recorded"),
            f"{run.method} ({', '.join(flags)})" if flags else run.method,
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
        if any(run.oracle for run in runs):
            notes.append("Target labels: an oracle, trained with labels that the other methods may not read.")
        if any(run.trial for run in runs):
            notes.append("Trial: a few steps that check the setup. Its scores say nothing about the method.")
        if any(run.untrained for run in runs):
            notes.append("Start: the run's detector before its first step.")
        for benchmark, column in self.columns.items():
            if scored := [result for result in results if result.benchmark == benchmark]:
                paths = ", ".join(dict.fromkeys(result.path for result in scored if result.path)) or "the paper"
                if benchmark.fingerprint and column != benchmark.domain:
                    paths += f"; fingerprint of its images and boxes {benchmark.fingerprint[:8]}"
                notes.append(
                    f"Domain {column}: protocol {benchmark.protocol}; split {benchmark.split}; {benchmark.images} "
                    f"images; classes {', '.join(sorted(benchmark.classes))}; from {paths}"
                )
        notes += [
            f"Run {number}: folder {run.folder}; config {run.config or 'not recorded'}; "
            f"checkpoint {run.checkpoint or 'not recorded'}"
            for run, number in self.numbers.items()
            if run in runs
        ]
        return notes + _paper_notes([result for result in results if result.run.published])


def _paper_notes(results: list[Result]) -> list[str]:
    """One note for each remark, naming the figures that it applies to."""
    remarks: dict[str, dict[str, None]] = {}
    for result in results:
        remarks.setdefault(result.remark, {})[f"{result.run.method} on {result.benchmark.domain}"] = None
    notes = [f"Paper, {', '.join(figures)}: {remark}." for remark, figures in remarks.items()]
    caveat = (
        "Paper: the CDDMSL paper's figures, not measured here. Their protocols are inferred from the authors' code."
    )
    return [caveat, *notes] if notes else []


def _row_order(run: Run) -> tuple:
    """Source-only runs first, and methods as in the paper, so that its figure follows the measured ones."""
    rank = _METHOD_ORDER.index(run.method) if run.method in _METHOD_ORDER else len(_METHOD_ORDER)
    return run.labelled, len(run.unlabelled), run.unlabelled, run.oracle, rank, run.method, run.published


def _by_setting(rows: Iterable[tuple[Run, list[Cell]]]) -> list[list[list[Cell]]]:
    groups: dict[tuple, list[list[Cell]]] = {}
    for run, row in rows:
        groups.setdefault((run.labelled, run.unlabelled), []).append(row)
    return list(groups.values())


def _mean(result: Result | None) -> Number | None:
    return None if result is None else Number(result.mean.value, _MARKS.get(result.role, ""))


def _figures(score: Score) -> Record:
    low, high = score.interval or (None, None)
    return {"AP50": score.value, "low": low, "high": high}
