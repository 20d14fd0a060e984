"""What a command says last: the scores, where the report is, and what to type next."""

from pathlib import Path

import rich
from mmengine import Config, dist
from rich import box
from rich.table import Column, Table
from rich.text import Text

from cddmsl.engine.terminal import command_line
from cddmsl.evaluation.matches import load_matches
from cddmsl.evaluation.report.page import write_run_page
from cddmsl.evaluation.report.results import FILE_NAME, START, Result, Score, load_results
from cddmsl.evaluation.scores import CONFIDENCE
from cddmsl.evaluation.tables import printable

_ROLES = {"labelled": "labelled", "adaptation": "unlabelled", "unseen": "never seen", "unknown": "-"}


@dist.master_only
def conclude(cfg: Config, scored: Path | None, next_command: str) -> None:
    """`scored` is the folder that the command has just scored into, if any."""
    work_dir = Path(cfg.work_dir)
    if scored:
        print_scores(work_dir, scored)
    print(f"Report: {printable(str(write_run_page(cfg, work_dir)))}\nNext: {next_command}")


def predict_command(checkpoint: str | Path) -> str:
    return command_line("predict", checkpoint, "YOUR_PICTURES", "--out", "results")


def print_scores(work_dir: Path, scored: Path) -> None:
    """One row for each domain that was just scored into `scored`, which is the work folder or its `start`.

    The other folder's score stands beside it if that is of the same images, boxes, classes and protocol.
    """
    start, final = _results(work_dir / START), _results(work_dir)
    rows = [(key, start.get(key), final.get(key)) for key in (final if scored == work_dir else start)]
    table = Table(
        Column("Domain", overflow="fold"),
        Column("In training", overflow="fold"),
        *(Column(name, justify="right", overflow="fold") for name in ("Images", "Start", "Final")),
        title=f"AP50 with its {CONFIDENCE}% interval",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for (benchmark, _), before, after in rows:
        cells = [_ROLES[after.role] if after else "-", f"{benchmark.images:,}"]
        cells += [_estimate(result.mean) if result else "-" for result in (before, after)]
        table.add_row(Text(printable(benchmark.domain)), *cells)
    rich.get_console().print("", table)


def _results(folder: Path) -> dict[tuple, Result]:
    """By what they were measured on."""
    if not (folder / FILE_NAME).exists():
        return {}
    fingerprints = {name: matches.fingerprint for name, matches in load_matches(folder).items()}
    return {(result.benchmark, fingerprints.get(result.benchmark.domain)): result for result in load_results([folder])}


def _estimate(score: Score) -> str:
    return f"{score.value:.1f}" + (" ({:.1f} to {:.1f})".format(*score.interval) if score.interval else "")
