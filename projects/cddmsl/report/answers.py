"""The facts behind the page's two answers: did the unlabelled images help, and where does the detector still fail?"""

import shlex
from collections.abc import Mapping, Sequence

from cddmsl.evaluation.comparison import Change, mismatch, paired_change
from cddmsl.evaluation.failures import Failures
from cddmsl.evaluation.matches import Matches
from cddmsl.evaluation.results import Result
from cddmsl.report.folders import Folder

SIZES = ("small", "medium", "large")
FEW_OBJECTS = 10  # A score from fewer is mostly chance, and is not named as a weakness while others can be.


class Answer:
    """Whether one run's unlabelled images helped. The template `answer.html` puts it into words.

    Attributes:
        baseline: the most similar run without unlabelled images, if there is one.
        differences: the other settings in which the baseline differs. None if a run's settings are not on record.
        over_baseline, over_start: the changes by test domain.
    """

    def __init__(self, folder: Folder, everyone: Sequence[Folder]) -> None:
        self.folder = folder
        settings = {other: _differences(folder, other) for other in everyone if _is_baseline(other, folder)}
        self.baseline = min(settings, key=lambda other: _distance(settings[other]), default=None)
        self.differences = settings[self.baseline] if self.baseline else None
        self.over_baseline = self._changes(self.baseline.final_matches if self.baseline else {})
        self.over_start = self._changes(folder.start_matches if folder.run.labelled and not folder.run.trial else {})

    def _changes(self, before: Mapping[str, Matches]) -> dict[str, Change]:
        after = self.folder.final_matches
        return {name: paired_change(before[name], after[name]) for name in _paired(before, after)}

    def commands(self) -> list[str]:
        """The shell commands that train a baseline and compare with it. There are none without a config."""
        work, training = self.folder.path.resolve(), self.folder.training
        other, burn_in = f"{work}_source_only", work / "burn_in.pth"
        # Unlike the user's own config, the logged one holds the run's overrides.
        config = training.config.resolve() if training and training.settings else self.folder.run.config
        train = ["cddmsl", "train", str(config), "--work-dir", other]
        train += ["--from-burn-in", str(burn_in)] if burn_in.is_file() else []
        train += ["--cfg-options", "model.objectives=None", "train_dataloader.dataset.taught=None"]
        train += ["method=Source-only"]
        return [shlex.join(train), shlex.join(["cddmsl", "report", str(work), other])] if config else []


def _paired(before: Mapping[str, Matches], after: Mapping[str, Matches]) -> list[str]:
    return [name for name in after if name in before and not mismatch(before[name], after[name])]


def _is_baseline(other: Folder, folder: Folder) -> bool:
    ours, theirs = folder.run, other.run
    if ours.trial or not ours.unlabelled or theirs.trial or theirs.unlabelled or theirs.oracle:
        return False
    return ours.labelled == theirs.labelled and bool(_paired(other.final_matches, folder.final_matches))


def _differences(folder: Folder, other: Folder) -> list[str] | None:
    ours, theirs = folder.training, other.training
    return ours.differences(theirs) if ours and theirs and ours.settings and theirs.settings else None


def _distance(differences: list[str] | None) -> float:
    """A run with unknown settings is a worse baseline than an equal one, and a better one than a different one."""
    return 0.5 if differences is None else len(differences)


def weaknesses(result: Result, failures: Failures | None) -> list[str]:
    """Sentences on the mistakes, the weakest classes and the hardest size, as far as they are known."""
    lines = []
    if failures:
        total = failures.total
        lines.append(f"At its best score threshold, the detector misses {total.missed:,} of {total.objects:,} objects.")
        if detections := total.hits + total.false_alarms:
            lines.append(f"Of its detections, {total.false_alarms / detections:.0%} are false alarms.")
    scores = {name: score.value for name, score in result.per_class.items()}
    common = [name for name, score in result.per_class.items() if score.objects >= FEW_OBJECTS]
    among = f"Among the classes with {FEW_OBJECTS} objects or more, " if 1 < len(common) < len(scores) else ""
    ranked = sorted(common if among else scores, key=scores.__getitem__)
    if weak := [name for name in ranked[: min(len(ranked) // 2, 3)] if scores[name] < scores[ranked[-1]]]:
        lines.append(f"{among}AP50 is lowest for " + ", ".join(f"{name} ({scores[name]:.1f})" for name in weak) + ".")
    counts = zip(SIZES, failures.sizes, strict=True) if failures else ()
    shares = sorted((found / present, size) for size, (found, present) in counts if present >= FEW_OBJECTS)
    if shares and shares[-1][0] - shares[0][0] >= 0.1:
        (low, hardest), (high, easiest) = shares[0], shares[-1]
        lines.append(f"The detector finds {high:.0%} of the {easiest} objects, but {low:.0%} of the {hardest} ones.")
    return lines
