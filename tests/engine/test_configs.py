import json
import math

import pytest

import tiny
from cddmsl.engine.config import read_config

CONFIGS = sorted((tiny.ROOT / "configs").glob("*.py"))
DETECTION = {"loss_cls", "loss_bbox", "loss_rpn_cls", "loss_rpn_bbox"}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_config_trains_through_both_stages_and_is_scored(config, precision, data, tmp_path):
    assert tiny.command("train", config, "--work-dir", tmp_path, "--precision", precision) == 0

    steps = [step for step in tiny.logged_steps(tmp_path) if "loss" in step]
    names = [{key for key in step if key.startswith("loss_")} for step in steps]
    assert names == [DETECTION] * 2 + [DETECTION | {"loss_image", "loss_region", "loss_distill"}] * 2
    assert all(math.isfinite(step["loss"]) for step in steps)
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert list(scores) == list(read_config(config).test_dataloader.dataset.domains)
    assert all(0 <= domain["AP50"] <= 100 for domain in scores.values())
