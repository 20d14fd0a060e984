"""Whole jobs, as the commands run them."""

import copy
from pathlib import Path

from mmdet.registry import MODELS, RUNNERS
from mmengine import Config, dist
from mmengine.registry import init_default_scope

from cddmsl.captioning.training import train_mapper
from cddmsl.engine import checkpoints, preflight
from cddmsl.engine.config import derive, is_detector, own_mapper, read_config, uses_own_mapper
from cddmsl.engine.detection import detector_meta
from cddmsl.engine.start import START
from cddmsl.engine.summary import command_line, print_scores
from cddmsl.errors import InputError
from cddmsl.evaluation.report.page import write_run_page
from cddmsl.evaluation.tables import printable
from cddmsl.paths import CONFIGS
from cddmsl.weights.authors import load_detector


def train(cfg: Config) -> dict[str, float]:
    """Train the run's own mapper if it lacks one, train the detector, and score the test domains that are present."""
    if not is_detector(cfg):
        RUNNERS.build(cfg).train()
        return {}
    derive(cfg)
    preflight.require_training_files(cfg, can_train_mapper=True)
    if uses_own_mapper(cfg):
        # Bad data should not wait for the mapper to be found.
        if problems := preflight.audit_config(cfg).problems:
            raise InputError(*problems)
        train_mapper(cfg, own_mapper(cfg), resume=not cfg.get("trial"))
    runner = RUNNERS.build(cfg)
    runner.train()
    return runner.test() if runner.can_test() else {}


def test(cfg: Config, checkpoint: str | None) -> dict[str, float]:
    """Score a checkpoint, or without one the detector that training starts from."""
    derive(cfg)
    if checkpoint:
        cfg.load_from = checkpoint
        return RUNNERS.build(cfg).test()
    if absent := [] if cfg.get("load_from") else preflight.missing_encoder(cfg):
        raise InputError(*absent)
    detector_only = copy.deepcopy(cfg)
    detector_only.model.objectives = None  # They would ask for the mapper.
    return RUNNERS.build(detector_only).test_start()


@dist.master_only
def conclude(cfg: Config, checkpoint: str | Path | None, scored: bool = True) -> None:
    """Print the scores of `checkpoint` (None for the starting point), write the report, and name the next command."""
    work_dir = Path(cfg.work_dir)
    if scored:
        print_scores(work_dir, work_dir if checkpoint else work_dir / START)
    print(f"Report: {printable(str(write_run_page(cfg, work_dir)))}")
    if checkpoint:
        print(f"Next: {command_line('predict', checkpoint, 'YOUR_PICTURES', '--out', 'results')}")


def convert(file: Path, classes: str | list[str], out: Path) -> None:
    """Save one of the authors' detectors as a checkpoint of this project."""
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    cfg = read_config(CONFIGS / "_base_" / "converted.py", {"model.classes": classes})
    derive(cfg)
    init_default_scope("mmdet")
    model = MODELS.build(cfg.model)
    load_detector(model.detector.backbone, model.detector.rpn_head, model.detector.roi_head, file)
    checkpoints.save(out, model.state_dict(), detector_meta(cfg, model.classes))
