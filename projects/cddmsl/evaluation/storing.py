"""Writing a test's scores into a folder without losing, or mixing them with, the scores that it holds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from cddmsl.common.errors import InputError
from cddmsl.common.paths import first_free, numbered
from cddmsl.evaluation.comparison import mismatch
from cddmsl.evaluation.failures import Failures, FailuresFile, load_failures
from cddmsl.evaluation.files import FAILURES, MATCHES, METRICS, PAGE, PICTURES, VERSION, load_json, save_json
from cddmsl.evaluation.matches import Matches, load_matches, save_matches

SCORES = "scores"  # The folder of further tests, each in a folder of its own.
_LOCK = ".scores.lock"
_FIGURES = ("AP50", "AP", "intervals", "per_class", "protocol", "images")


class Destination(NamedTuple):
    """Scores go into `folder`. If they conflict with what it holds, they go into `spare`, or `spare_2`, and so on.

    With `displace`, the old scores go there instead.
    """

    folder: Path
    spare: Path
    displace: bool = False


class DomainResult(NamedTuple):
    metrics: dict  # The domain's entry in metrics.json.
    matches: Matches
    failures: Failures


def store(destination: Destination, results: Mapping[str, DomainResult]) -> Path:
    """Add the results to the first folder in which they replace nothing else, and return that folder."""
    folder, spares = destination.folder, numbered(destination.spare)
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):  # Two tests may end together.
            if destination.displace and not _Stored(folder).accepts(results):
                _Stored(folder).set_aside(destination.spare)
            if (stored := _Stored(folder)).accepts(results):
                stored.add(results)
                return folder
        folder = next(spares)


def make_room(folder: Path, spare: Path, run: Mapping) -> None:
    """Move the folder's scores into a spare folder, unless they are of the weights that `run` describes."""
    stored = _Stored(folder)
    # A new checkpoint has the old one's name, so only a digest can tell here.
    if stored.is_foreign or not all(old.get("weights") and _same_weights(old, run) for old in stored.runs):
        stored.set_aside(spare)


class _Stored:
    """The scores that a folder holds, by domain. It is foreign if its files are another program's, or are damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries, self.matches, self.failures = {}, {}, {}
        with suppress(InputError):
            self.entries = load_json(folder / METRICS, dict[str, dict])
        with suppress(InputError):
            self.matches = {name: kept for name, kept in load_matches(folder).items() if name in self.entries}
        with suppress(InputError):
            self.failures = {name: kept for name, kept in load_failures(folder).items() if name in self.entries}
        if (folder / METRICS).exists():
            self.is_foreign = not self.entries or any(old.get("version") != VERSION for old in self.entries.values())
        else:
            self.is_foreign = (folder / PAGE).exists() and b"CDDMSL report" not in (folder / PAGE).read_bytes()
        self.runs = [] if self.is_foreign else [entry.get("run") or {} for entry in self.entries.values()]

    def accepts(self, results: Mapping[str, DomainResult]) -> bool:
        return not self.is_foreign and not any(self._conflicts(name, new) for name, new in results.items())

    def _conflicts(self, name: str, new: DomainResult) -> bool:
        return (
            not all(_same_weights(old, new.metrics.get("run") or {}) for old in self.runs)
            or any(self.entries.get(name, new.metrics).get(key) != new.metrics.get(key) for key in _FIGURES)
            or bool(mismatch(self.matches.get(name, new.matches), new.matches))
        )

    def add(self, results: Mapping[str, DomainResult]) -> None:
        for name, result in results.items():
            self.entries.setdefault(name, result.metrics)
            self.matches[name], self.failures[name] = result.matches, result.failures
        save_matches(self.folder, self.matches)
        save_json(self.folder / FAILURES, FailuresFile(1, self.failures))
        save_json(self.folder / METRICS, self.entries, indent=2)

    def set_aside(self, spare: Path) -> None:
        """A trial's scores mean nothing, and are deleted."""
        files = [file for name in (MATCHES, FAILURES, PICTURES, PAGE, METRICS) if (file := self.folder / name).exists()]
        if self.runs and all(run.get("trial") for run in self.runs):
            for file in files:
                file.unlink()
            return
        free = first_free(spare)
        free.mkdir(parents=True)
        for file in files:
            file.rename(free / file.name)


def _same_weights(old: Mapping, new: Mapping) -> bool:
    if bool(old.get("trial")) != bool(new.get("trial")):
        return False
    if old.get("weights"):
        return old["weights"] == new.get("weights")
    # Without a digest, the checkpoint's name and its folder's name have to tell.
    first, second = (Path(run.get("checkpoint") or "").absolute().parts[-2:] for run in (old, new))
    return first == second
