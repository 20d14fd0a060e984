"""The scores that a run starts from."""

from typing import TYPE_CHECKING

from mmengine.hooks import Hook

if TYPE_CHECKING:
    from cddmsl.experiment.runner import CDDMSLRunner


class StartScoreHook(Hook):
    """Scores the test domains before a run's first step. A resumed run has done so already."""

    priority = "HIGHEST"  # Before the hooks that start their clocks.

    def before_train(self, runner: "CDDMSLRunner") -> None:
        if not runner.to_resume and runner.can_test():
            runner.score_start()
