"""All that the page reads of a run. Only the scores are needed; any other file may be absent or damaged."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cddmsl.common.errors import collect_problems
from cddmsl.evaluation.failures import load_failures
from cddmsl.evaluation.files import MATCHES, PICTURES, load_json
from cddmsl.evaluation.matches import Matches, load_matches
from cddmsl.evaluation.results import START, Result, Run
from cddmsl.report.logs import read_training


class View(Struct):
    jpeg: str  # In base 64.
    caption: str | None = None


class Pair(Struct):
    file: str
    look: str  # The name of the twin's unlabelled domain.
    source: View
    twin: View


class Pictures(Struct):
    """The pictures that a run stores for its page, so that a report needs neither data nor a model."""

    version: Literal[1] = 1
    tested: dict[str, str] = {}  # The best and worst test images by path, as JPEG in base 64, without boxes.
    pairs: list[Pair] = []
    notes: list[str] = []  # Why something is absent.


class Folder:
    """One run, with its `number` in the tables. Every mapping is by test domain; `final` has the weakest first."""

    def __init__(self, run: Run, results: Sequence[Result], number: int = 1) -> None:
        self.path, self.run, self.number = Path(str(run.folder)), run, number
        own = sorted((result for result in results if result.run.trained == run), key=lambda result: result.mean.value)
        self.final = {result.benchmark.domain: result for result in own if not result.run.untrained}
        self.start = {result.benchmark.domain: result for result in own if result.run.untrained}
        self.training = read_training(self.path)
        self.problems: list[str] = []
        self.final_matches = self._matches(self.path, self.final)
        self.start_matches = self._matches(self.path / START, self.start)
        self.failures, self.pictures = {}, Pictures()
        with collect_problems(self.problems):
            self.failures = {name: found for name, found in load_failures(self.path).items() if name in self.final}
        if (self.path / PICTURES).is_file():
            with collect_problems(self.problems):
                self.pictures = load_json(self.path / PICTURES, Pictures)

    def _matches(self, place: Path, scored: dict[str, Result]) -> dict[str, Matches]:
        if (place / MATCHES).is_file():
            with collect_problems(self.problems):
                return {name: matches for name, matches in load_matches(place).items() if name in scored}
        return {}
