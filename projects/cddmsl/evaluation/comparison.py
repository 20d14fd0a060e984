"""The difference between two runs, on each domain that both were scored on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cddmsl.common.errors import InputError
from cddmsl.evaluation.matches import Matches, load_matches
from cddmsl.evaluation.scores import RESAMPLES, interval, score
from cddmsl.evaluation.tables import difference_table

# Resamples of a handful of images are so alike that their interval would pass chance off as a result.
FEWEST_IMAGES = 20


class Change(NamedTuple):
    """Mean AP50 of two runs on the same images, and the paired interval of `after - before` if there are enough."""

    before: float
    after: float
    interval: list[float] | None

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "unknown"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "same"


def paired_change(before: Matches, after: Matches) -> Change:
    resamples = RESAMPLES if len(after.objects) >= FEWEST_IMAGES else 0
    first, second = (score(matches, resamples, only_ap50=True).means["AP50"] for matches in (before, after))
    return Change(float(first[0]), float(second[0]), interval(second - first))


def compare_runs(run_a: Path, run_b: Path, domains: Sequence[str] | None = None) -> str:
    """One table per domain; `domains` defaults to all that the runs share."""
    first, second = load_matches(run_a), load_matches(run_b)
    shared = [name for name in first if name in second]
    chosen = list(dict.fromkeys(domains or shared))
    if not chosen or not set(chosen) <= set(shared):
        raise InputError(
            f"{run_a} was scored on {list(first)} and {run_b} on {list(second)}. Only a domain that both have can be "
            "compared: choose one, or run `cddmsl test` on the missing one."
        )
    if problems := [
        f"domain {name!r}: {run_a} and {run_b} were scored {how}. Test both checkpoints with the same config, "
        "or leave this domain out with --domains."
        for name in chosen
        if (how := mismatch(first[name], second[name]))
    ]:
        raise InputError(*problems)
    parts = [f"A: {run_a}\nB: {run_b}"]
    parts += [difference_table(name, first[name], score(first[name]), score(second[name])) for name in chosen]
    if not domains and (unpaired := [name for name in first | second if name not in shared]):
        parts.append(f"Only one of the runs was scored on these domains, so they are not compared: {unpaired}")
    return "\n\n".join(parts)


def mismatch(a: Matches, b: Matches) -> str | None:
    """How the two were scored differently, in words that follow "scored"; None if they can be paired."""
    if a.protocol != b.protocol:
        return f"under different protocols ({a.protocol} and {b.protocol})"
    if set(a.classes) != set(b.classes):
        return f"on different classes (only one has {sorted(set(a.classes) ^ set(b.classes))})"
    if a.fingerprint != b.fingerprint:
        return f"on different images or boxes ({len(a.objects)} images of {a.split}; {len(b.objects)} of {b.split})"
    return None
