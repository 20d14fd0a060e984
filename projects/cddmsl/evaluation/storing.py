"""Writing a test's scores into a folder without losing, or mixing them with, the scores that it holds."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from cddmsl.common.errors import InputError
from cddmsl.common.paths import written_whole
from cddmsl.evaluation import failures, matches
from cddmsl.evaluation.comparison import mismatch
from cddmsl.evaluation.failures import Failures, FailuresFile
from cddmsl.evaluation.matches import Matches, load_matches, save_matches
from cddmsl.evaluation.structs import load_struct, save_struct

METRICS, PAGE, PICTURES = "metrics.json", "report.html", "pictures.json"
SCORES = "scores"  # The folder of further tests, each in a folder of its own.
_FILES = (matches.FILE_NAME, failures.FILE_NAME, PICTURES, PAGE, METRICS)
_LOCK = ".scores.lock"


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
            if destination.displace and not _accepts(folder, results):
                _set_aside(folder, destination.spare)
            if _accepts(folder, results):
                _add(folder, results)
                return folder
        folder = next(spares)


def make_room(folder: Path, spare: Path, run: Mapping) -> None:
    """Move the folder's scores into a spare folder, unless they are of the weights that `run` describes."""
    entries = _entries(folder)
    runs = [entry.get("run") or {} for entry in (entries or {}).values()]
    # A new checkpoint has the old one's name, so only a digest can tell here.
    if entries is None or not all(old.get("weights") and _same_weights(old, run) for old in runs):
        _set_aside(folder, spare)


def numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(f"{path.name}_{number}") for number in count(2))


def _entries(folder: Path) -> dict[str, dict] | None:
    """The content of metrics.json. None if the folder has another program's files, or damaged ones."""
    if not (folder / METRICS).exists():
        return None if (folder / PAGE).exists() and b"CDDMSL report" not in (folder / PAGE).read_bytes() else {}
    with suppress(ValueError, AttributeError, RecursionError):
        entries = json.loads((folder / METRICS).read_bytes())
        if entries and all(entry.get("version") == 1 for entry in entries.values()):
            return entries
    return None


def _matches(folder: Path) -> dict[str, Matches]:
    with suppress(InputError):
        return load_matches(folder)
    return {}


def _accepts(folder: Path, results: Mapping[str, DomainResult]) -> bool:
    if (entries := _entries(folder)) is None:
        return False
    run, matched = next(iter(results.values())).metrics.get("run") or {}, _matches(folder)
    return all(_same_weights(entry.get("run") or {}, run) for entry in entries.values()) and not any(
        _figures(entries[name]) != _figures(new.metrics) or mismatch(matched.get(name, new.matches), new.matches)
        for name, new in results.items()
        if name in entries
    )


def _same_weights(old: Mapping, new: Mapping) -> bool:
    if bool(old.get("trial")) != bool(new.get("trial")):
        return False
    if old.get("weights"):
        return old["weights"] == new.get("weights")
    # Without a digest, the checkpoint's name and its folder's name have to tell.
    first, second = (Path(run.get("checkpoint") or "").absolute().parts[-2:] for run in (old, new))
    return first == second


def _figures(entry: Mapping) -> list:
    return [entry.get(key) for key in ("AP50", "AP", "intervals", "per_class", "protocol", "images")]


def _add(folder: Path, results: Mapping[str, DomainResult]) -> None:
    entries, found = _entries(folder) or {}, {}
    with suppress(InputError):
        found = (load_struct(folder / failures.FILE_NAME, FailuresFile) or FailuresFile(1, {})).domains
    matched = {name: kept for name, kept in _matches(folder).items() if name in entries}
    found = {name: kept for name, kept in found.items() if name in entries}
    for name, result in results.items():
        entries.setdefault(name, result.metrics)
        matched[name], found[name] = result.matches, result.failures
    save_matches(folder, matched)
    save_struct(folder / failures.FILE_NAME, FailuresFile(1, found))
    with written_whole(folder / METRICS) as partial:
        partial.write_text(json.dumps(entries, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _set_aside(folder: Path, spare: Path) -> None:
    """A trial's scores mean nothing, and are deleted."""
    files = [folder / name for name in _FILES if (folder / name).exists()]
    entries = _entries(folder)
    if entries and all((entry.get("run") or {}).get("trial") for entry in entries.values()):
        for file in files:
            file.unlink()
        return
    free = next(path for path in numbered(spare) if not path.exists())
    free.mkdir(parents=True)
    for file in files:
        file.rename(free / file.name)
