"""What a command says last: the scores, where the report is, and what to type next."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import rich
from mmengine import dist
from rich import box
from rich.table import Column, Table
from rich.text import Text

from cddmsl.common.checkpoints import FINAL
from cddmsl.common.errors import InputError
from cddmsl.common.printing import printable
from cddmsl.common.terminal import command_line
from cddmsl.evaluation.results import START, Benchmark, Result, Score, load_results
from cddmsl.evaluation.scores import CONFIDENCE
from cddmsl.experiment.scoring import Scored, ScoringRunner
from cddmsl.report.page import write_run_page

_ROLES = {"labelled": "labelled", "adaptation": "unlabelled", "unseen": "never seen", "unknown": "-"}


@dist.master_only
def conclude(runner: ScoringRunner, scored: Scored, next_command: str | None = None, tested: bool = False) -> None:
    """End a training, or with `tested` a test. By default the next command predicts, if there is a detector."""
    work_dir = runner.settings.work_dir
    folder = scored.folder or work_dir
    checkpoint = runner.tested_checkpoint if tested else work_dir / FINAL
    if checkpoint:
        start, final = folder / START if (folder / START).exists() else checkpoint.parent / START, folder
    else:
        start, final = folder, work_dir
    if scored.folder:
        print_scores(start, final, folder, scored.scores)
    page_folder = work_dir if folder.resolve() == (work_dir / START).resolve() else folder
    page = write_run_page(runner.cfg, page_folder, training_set=None if tested else runner.train_dataloader.dataset)
    if (detector := checkpoint or work_dir / FINAL).exists():
        usual = command_line("predict", detector, "YOUR_PICTURES", "--out", "results")
    else:
        usual = command_line("train", runner.cfg.filename, "--work-dir", work_dir)
    print(f"Report: {printable(str(page))}\nNext: {next_command or usual}")


def print_scores(start_folder: Path, final_folder: Path, scored: Path, scores: Mapping[str, float]) -> None:
    """One row for each domain of `scores`, which have just gone into `scored`, one of the two folders.

    The other folder's score stands beside it if that is of the same images, boxes, classes and protocol.
    """
    start, final = _results(start_folder), _results(final_folder)
    keys = [key for key in (final if scored == final_folder else start) if f"{key.domain}/AP50" in scores]
    rows = [(key, start.get(key), final.get(key)) for key in keys]
    table = Table(
        Column("Domain", overflow="fold"),
        Column("In training", overflow="fold"),
        *(Column(name, justify="right", overflow="fold") for name in ("Images", "Start", "Final")),
        title=f"AP50 with its {CONFIDENCE}% interval",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for benchmark, before, after in rows:
        cells = [_ROLES[after.role] if after else "-", f"{benchmark.images:,}"]
        cells += [_estimate(result.mean) if result else "-" for result in (before, after)]
        table.add_row(Text(printable(benchmark.domain)), *cells)
    rich.get_console().print("", table)


def _results(folder: Path) -> dict[Benchmark, Result]:
    """A damaged file of an earlier command only leaves its column empty."""
    with suppress(InputError):
        return {result.benchmark: result for result in load_results([folder]) if not result.run.untrained}
    return {}


def _estimate(score: Score) -> str:
    return f"{score.value:.1f}" + (" ({:.1f} to {:.1f})".format(*score.interval) if score.interval else "")
