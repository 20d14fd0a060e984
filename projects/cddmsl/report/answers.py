"""The page's two answers in plain words: did the unlabelled images help, and where does the detector still fail?"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from cddmsl.evaluation.comparison import FEWEST_IMAGES, Change, mismatch, paired_change
from cddmsl.evaluation.failures import Failures
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.results import Result
from cddmsl.report.folders import Folder

Verdict = Literal["better", "worse", "same", "unknown"]

SIZES = ("small", "medium", "large")
FEW_OBJECTS = 10  # A score from fewer is mostly chance, and is not named as a weakness while others can be.
_WORDS: dict[Verdict, str] = {
    "better": "Yes, on {}.",
    "worse": "No, they hurt on {}.",
    "same": "Not measurably on {}.",
    "unknown": "Too few test images to tell on {}.",
}
_TRAINING_WORDS: dict[Verdict, str] = {
    "better": "It raised the score on {}.",
    "worse": "It lowered the score on {}: the starting point was better there.",
    "same": "It made no measurable difference on {}.",
}


@dataclass
class Answer:
    """Whether one run's unlabelled images helped.

    Attributes:
        headline: a sentence for each verdict.
        baseline: the run without unlabelled images that it is compared with.
        over_baseline, over_start: by test domain.
        commands: shell commands that would give the answer, by what they do.
    """

    headline: dict[Verdict, str]
    reasons: list[str]
    baseline: Folder | None = None
    over_baseline: dict[str, Change] = field(default_factory=dict)
    over_start: dict[str, Change] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict)

    @property
    def about_training(self) -> str:
        return " ".join(_sentences(self.over_start, _TRAINING_WORDS).values())


def _unknown(headline: str, reason: str) -> Answer:
    return Answer({"unknown": headline}, [reason])


def verdict(change: Change) -> Verdict:
    if change.interval is None:
        return "unknown"
    low, high = change.interval
    return "better" if low > 0 else "worse" if high < 0 else "same"


def _sentences(changes: Mapping[str, Change], words: Mapping[Verdict, str]) -> dict[Verdict, str]:
    groups = {kind: [name for name, change in changes.items() if verdict(change) == kind] for kind in words}
    return {kind: words[kind].format(_listed(names)) for kind, names in groups.items() if names}


def answer(folder: Folder, everyone: Sequence[Folder]) -> Answer:
    run = folder.run
    if not folder.final:
        how = "Label a few dozen images of the domain that matters, and give them to `cddmsl test` as --test NAME=SET."
        return _unknown("Not known: nothing was tested.", f"This run has no test domain. {how}")
    if run.trial:
        return _unknown("Not known: this was a trial.", "A few steps check the setup. Their scores mean nothing.")
    if run.method == "Start" and not run.labelled:
        return _unknown("Not known: nothing is trained yet.", "These are the scores that training will start from.")
    if not run.labelled:
        return _unknown("Not known.", "The results do not say what this detector was trained on.")
    if not run.unlabelled:
        how = "Give `cddmsl report` this folder and that of a run with unlabelled images, to see what they add."
        found = _unknown("This run used none.", f"It was trained on labelled images alone. {how}")
    elif baselines := [other for other in everyone if _is_baseline(other, folder)]:
        found = _against(folder, min(baselines, key=lambda other: _distance(folder, other)))
    else:
        why = (
            "That takes a second run without them, scored on the same test images. A gain over the starting point "
            "cannot tell, since the labelled images add to it too."
        )
        found = Answer({"unknown": "Not known yet."}, [why], commands=_source_only_commands(folder))
    found.over_start = {name: paired_change(*pair) for name, pair in _paired(folder.start_matches, folder).items()}
    return found


def _paired(before: Mapping[str, Matches], folder: Folder) -> dict[str, tuple[Matches, Matches]]:
    return {
        name: (before[name], after)
        for name, after in folder.final_matches.items()
        if name in before and not mismatch(before[name], after)
    }


def _is_baseline(other: Folder, folder: Folder) -> bool:
    run = other.run
    source_only = run.labelled == folder.run.labelled and not (run.unlabelled or run.trial or run.oracle)
    return source_only and bool(_paired(other.final_matches, folder))


def _other_settings(folder: Folder, other: Folder) -> list[str] | None:
    """None if a run's settings are not on record."""
    ours, theirs = folder.training, other.training
    return ours.differences(theirs) if ours and theirs and ours.settings and theirs.settings else None


def _distance(folder: Folder, other: Folder) -> float:
    """A run with unknown settings is a worse baseline than an equal one, and a better one than a different one."""
    differences = _other_settings(folder, other)
    return 0.5 if differences is None else len(differences)


def _against(folder: Folder, baseline: Folder) -> Answer:
    changes = {name: paired_change(*pair) for name, pair in _paired(baseline.final_matches, folder).items()}
    headline = _sentences(changes, _WORDS)
    reasons = [
        f"Run {baseline.number} had the same labelled sets and no unlabelled ones. A change counts only if its "
        "interval leaves out zero. That covers the choice of test images, but not the luck of one training."
    ]
    if "unknown" in headline:
        reasons.append(f"An interval needs {FEWEST_IMAGES} test images or more.")
    if unpaired := [name for name in folder.final if name not in changes]:
        reasons.append(f"The two runs were not scored alike on {_listed(unpaired)}, so that is left out.")
    found = Answer(headline, reasons, baseline, changes)
    differences = _other_settings(folder, baseline)
    if differences is None:
        reasons.append("A run's log folder is absent, so nothing shows that the two had the same detector and steps.")
    elif differences:
        found.headline = {"unknown": "Not known: the two runs differ in more than that."}
        reasons.insert(0, f"They also differ in {_listed(differences)}, which may be what changes the scores.")
        found.commands = _source_only_commands(folder)
    return found


def _source_only_commands(folder: Folder) -> dict[str, str]:
    work = folder.path.resolve()
    other, burn_in = f"{work}_source_only", work / "burn_in.pth"
    # Unlike the user's own config, the logged one holds the run's overrides.
    logged = folder.training.config if folder.training and folder.training.settings else None
    if not (config := logged.resolve() if logged else folder.run.config):
        return {}
    train = ["cddmsl", "train", str(config), "--work-dir", other]
    train += ["--from-burn-in", str(burn_in)] if burn_in.is_file() else []
    train += ["--cfg-options", "model.objectives=None", "train_dataloader.dataset.taught=None", "method=Source-only"]
    return {
        "In the folder where you started this run, train the same detector without them": shlex.join(train),
        "Compare the two": shlex.join(["cddmsl", "report", str(work), other]),
    }


def weaknesses(result: Result, failures: Failures | None) -> list[str]:
    """A sentence each on the mistakes, the weakest classes and the hardest size, as far as they are known."""
    lines = []
    if failures:
        total = failures.total
        detections = total.hits + total.false_alarms
        alarms = f"{total.false_alarms / detections:.0%} of its detections are false" if detections else "finds nothing"
        lines.append(f"At its best threshold it misses {total.missed:,} of {total.objects:,} objects, and {alarms}.")
    if len(scores := result.per_class) > 1:
        common = [name for name in scores if (scores[name].objects or 0) >= FEW_OBJECTS]
        among = f" among classes with {FEW_OBJECTS} objects or more" if 1 < len(common) < len(scores) else ""
        ranked = sorted(common if among else scores, key=lambda name: scores[name].value)
        if weak := [
            name for name in ranked[: min(len(ranked) // 2, 3)] if scores[name].value < scores[ranked[-1]].value
        ]:
            named = _listed([f"{name} ({scores[name].value:.1f})" for name in weak])
            lines.append(f"Lowest AP50{among}: {named}.")
    if failures:
        counts = zip(SIZES, failures.sizes, strict=True)
        shares = sorted((found / present, size) for size, (found, present) in counts if present >= FEW_OBJECTS)
        if shares and shares[-1][0] - shares[0][0] >= 0.1:
            (low, hardest), (high, easiest) = shares[0], shares[-1]
            lines.append(f"It finds {low:.0%} of {hardest} objects, against {high:.0%} of {easiest} ones.")
    return lines


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
