"""Files of format 1: a tiny run's step 3 and the demo's scores. Every release must open them as they are."""

import json
import shutil

import numpy as np
import torch
from mmdet.apis import DetInferencer

import tiny
from cddmsl.cli.main import main
from cddmsl.prediction.predictor import Predictor

STORED = tiny.ROOT / "tests/fixtures/format_1"
PICTURE = (np.indices((96, 144, 3)).prod(0) // 40 % 256).astype(np.uint8)


def test_the_checkpoint_detects_what_it_did():
    expected = json.loads((STORED / "detections.json").read_text())
    found = Predictor(STORED / "iter_3.pth", 0.05, "fp32")(PICTURE)
    assert found.labels[:3].tolist() == expected["labels"]
    np.testing.assert_allclose(found.boxes[:3], expected["boxes"], atol=0.01)
    [theirs] = DetInferencer(weights=str(STORED / "iter_3.pth"), device="cpu")(PICTURE)["predictions"]
    np.testing.assert_allclose(theirs["scores"][:3], expected["scores"], atol=1e-4)


def test_the_checkpoint_resumes_with_its_own_config(data, tmp_path):
    stored = torch.load(shutil.copy(STORED / "iter_3.pth", tmp_path), weights_only=True)
    (config := tmp_path / "stored.py").write_text(stored["meta"]["cfg"])
    assert main(["train", str(config), "--work-dir", str(tmp_path), "--resume"]) == 0
    assert [step["step"] for step in tiny.logged_steps(tmp_path) if "loss" in step] == [4]


def test_the_scores_open_in_report_and_compare(tmp_path, capsys):
    score = json.loads((STORED / "metrics.json").read_text())["hazy"]["AP50"]
    for words in (["report", STORED, "--out", tmp_path], ["compare", STORED, STORED]):
        assert main(list(map(str, words))) == 0
        assert f"{score:.1f}" in capsys.readouterr().out
