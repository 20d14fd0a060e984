"""When the teacher labels, and which images."""

from collections import Counter
from pathlib import Path

import numpy as np
from mmengine import dist
from mmengine.hooks import Hook

from cddmsl.common import checkpoints
from cddmsl.common.errors import InputError
from cddmsl.common.tensors import listed
from cddmsl.engine.runner import StepRunner
from cddmsl.teaching.labelling import Labeller
from cddmsl.teaching.settings import TeacherSettings


class TeacherHook(Hook):
    """Pseudo-labels the training set's `taught` images when the joint stage begins or resumes.

    Args:
        burn_in: The run's detector after burn-in, which teaches unless the settings name another.
    """

    priority = "HIGHEST"  # Before the hooks that start their clocks.

    def __init__(self, settings: TeacherSettings, burn_in: Path) -> None:
        self.settings, self.checkpoint = settings, settings.checkpoint or burn_in

    def before_train(self, runner: StepRunner) -> None:
        """What is wrong with another detector as the teacher should not wait for the end of burn-in."""
        if not self.settings.checkpoint:
            return
        meta = checkpoints.peek(self.checkpoint)
        meta = meta if "model" in meta else checkpoints.load_detector(self.checkpoint)["meta"]  # This says why not.
        classes = runner.bare_model.class_list
        known = classes.match(meta["dataset_meta"]["classes"])
        if unknown := [name for label, name in enumerate(classes.names) if label not in known]:
            raise InputError(
                f"The teacher {self.checkpoint} does not detect {listed(unknown)}, and would teach them as background. "
                "Give one that does, or add its names for them to model.aliases."
            )

    def before_train_epoch(self, runner: StepRunner) -> None:
        loop, dataset, classes = runner.train_loop, runner.train_dataloader.dataset, runner.bare_model.class_list
        if runner.iter < loop.burn_in_iters:
            return
        dist.barrier()  # The main process has written burn_in.pth.
        if not self.checkpoint.exists():
            raise InputError(f"The teacher {self.checkpoint} is missing. Name that file with --from-burn-in.")
        labeller = Labeller(self.checkpoint, self.settings.tiles, runner.bare_model.precision)
        labels, threshold = classes.match(labeller.predictor.classes), self.settings.score_threshold
        # More images than the stage draws would be labelled for nothing.
        draws = int(np.ceil((loop.max_iters - loop.burn_in_iters) * loop.sampler.total * dataset.taught_share))
        for name, domain in dataset.taught.items():
            places = np.linspace(0, len(domain.images) - 1, min(draws, len(domain.images))).round()
            images = [domain.images[int(place)] for place in places]
            rest = f" The stage is too short to use all {len(domain.images):,}." * (draws < len(domain.images))
            runner.logger.info(f"The teacher, {self.checkpoint}, labels {len(images):,} images of {name}.{rest}")
            results = zip(images, labeller.label_all(images, domain.exif), strict=True)
            domain.teach([found.record(image, labels, threshold) for image, found in results])
            if counts := Counter(classes.names[label] for record in domain.records for label in record.labels):
                objects = ", ".join(f"{count:,} {class_name}" for class_name, count in counts.most_common())
                runner.logger.info(f"The teacher found objects in {len(domain.records):,} of them: {objects}.")
            else:
                runner.logger.warning(
                    f"The teacher found no object with a score above {threshold} in {name}. "
                    "Training continues without these images. Lower teacher.score_thr to use them."
                )
