"""The paper's stability delta: how much of a method's score on a domain comes from having seen it unlabelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from cddmsl.evaluation.results import Result


@dataclass(frozen=True)
class Stability:
    """One run on its unlabelled domain, against the same method's runs with other unlabelled domains."""

    adapted: Result
    unseen: list[Result]

    @property
    def unseen_mean(self) -> float:
        """Each setting counts once, however often it was run."""
        by_setting = defaultdict(list)
        for result in self.unseen:
            by_setting[result.run.unlabelled].append(result.mean.value)
        return fmean(map(fmean, by_setting.values()))

    @property
    def delta(self) -> float:
        return self.adapted.mean.value - self.unseen_mean


def stabilities(results: Sequence[Result]) -> list[Stability]:
    """Trials, oracles, untrained and source-only runs take no part. The paper's figures never mix with others."""
    comparable = defaultdict(list)
    for result in results:
        run = result.run
        if run.unlabelled and not (run.trial or run.oracle or run.untrained):
            comparable[run.labelled, run.method, run.published, result.benchmark].append(result)
    found = []
    for group in comparable.values():
        adapted, unseen = ([result for result in group if result.role == role] for role in ("adaptation", "unseen"))
        found += [Stability(result, unseen) for result in adapted if unseen]
    return found
