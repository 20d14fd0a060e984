"""All that the page reads of a run. Only the scores are needed; any other file may be absent or damaged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cddmsl.common.errors import collect_problems
from cddmsl.evaluation import failures, matches
from cddmsl.evaluation.failures import Failures, FailuresFile
from cddmsl.evaluation.matches import Matches, load_matches
from cddmsl.evaluation.results import START, Result, Run
from cddmsl.evaluation.structs import load_struct
from cddmsl.report import pictures
from cddmsl.report.logs import Training, read_training
from cddmsl.report.pictures import Pictures


@dataclass
class Folder:
    """One run, with its `number` in the tables. Every mapping is by test domain; `final` has the weakest first."""

    path: Path
    run: Run
    number: int = 1
    final: dict[str, Result] = field(default_factory=dict)
    start: dict[str, Result] = field(default_factory=dict)
    final_matches: dict[str, Matches] = field(default_factory=dict)
    start_matches: dict[str, Matches] = field(default_factory=dict)
    failures: dict[str, Failures] = field(default_factory=dict)
    training: Training | None = None
    pictures: Pictures = field(default_factory=Pictures)
    problems: list[str] = field(default_factory=list)


def open_folders(results: Sequence[Result]) -> list[Folder]:
    runs = dict.fromkeys(result.run.trained for result in results if not result.run.published)
    return [open_folder(run, results, number) for number, run in enumerate(runs, 1)]


def open_folder(run: Run, results: Sequence[Result], number: int = 1) -> Folder:
    path = Path(str(run.folder))
    folder = Folder(path, run, number, training=read_training(path))
    for result in sorted(results, key=lambda result: result.mean.value):
        if result.run.trained == run:
            (folder.start if result.run.untrained else folder.final)[result.benchmark.domain] = result
    for kept, place, scored in (
        (folder.final_matches, path, folder.final),
        (folder.start_matches, path / START, folder.start),
    ):
        if (place / matches.FILE_NAME).is_file():
            with collect_problems(folder.problems):
                kept.update({name: found for name, found in load_matches(place).items() if name in scored})
    with collect_problems(folder.problems):
        if file := load_struct(path / failures.FILE_NAME, FailuresFile):
            folder.failures = {name: found for name, found in file.domains.items() if name in folder.final}
    with collect_problems(folder.problems):
        folder.pictures = load_struct(path / pictures.FILE_NAME, Pictures) or Pictures()
    return folder
