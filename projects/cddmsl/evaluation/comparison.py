"""The difference between two runs, on each domain that both were scored on."""

from collections.abc import Sequence
from pathlib import Path

from cddmsl.errors import InputError
from cddmsl.evaluation.matches import Matches, load_matches
from cddmsl.evaluation.scores import score
from cddmsl.evaluation.tables import difference_table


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
        f"domain {name!r}: {run_a} and {run_b} were scored {mismatch}. Test both checkpoints with the same config, "
        "or leave this domain out with --domains."
        for name in chosen
        if (mismatch := _mismatch(first[name], second[name]))
    ]:
        raise InputError(*problems)
    parts = [f"A: {run_a}\nB: {run_b}"]
    parts += [difference_table(name, first[name], score(first[name]), score(second[name])) for name in chosen]
    if not domains and (unpaired := [name for name in first | second if name not in shared]):
        parts.append(f"Scored in one run only, so not compared: {unpaired}")
    return "\n\n".join(parts)


def _mismatch(a: Matches, b: Matches) -> str | None:
    if a.protocol != b.protocol:
        return f"under different protocols ({a.protocol} and {b.protocol})"
    if set(a.classes) != set(b.classes):
        return f"on different classes (only one has {sorted(set(a.classes) ^ set(b.classes))})"
    if a.fingerprint != b.fingerprint:
        return f"on different images or boxes ({len(a.objects)} images of {a.split}; {len(b.objects)} of {b.split})"
    return None
