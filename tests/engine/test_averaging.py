"""With MMEngine's EMAHook, what is scored and saved is the moving average."""

import json
import shutil

import numpy as np
import torch

import tiny
from cddmsl.evaluation.metric import DomainMetric
from cddmsl.experiment.scoring import weights_digest
from cddmsl.prediction.predictor import Predictor


def detector(path):
    return {key: value for key, value in torch.load(path)["state_dict"].items() if key.startswith("detector.")}


def outcomes(folder):
    return np.load(folder / "matches.npz")["outcomes_0"].tobytes()


def test_the_average_is_scored_saved_and_resumed(data, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    validated, compute = [], DomainMetric.compute_metrics

    def improving(self, results):
        if "city" not in self.dataset_meta["domains"]:
            return compute(self, results)
        validated.append(np.concatenate([image.matched.outcomes for image in results]).tobytes())
        return {"city/AP50": float(len(validated))}

    config, work = tmp_path / "averaged.py", tmp_path / "run"
    config.write_text(f"_base_ = {str(tiny.CITY)!r}\ncustom_hooks = [dict(type='EMAHook', momentum=0.25)]")
    options = tiny.EVERY_STEP | {"train_cfg.val_interval": 3}
    with monkeypatch.context() as patch:
        patch.setattr(DomainMetric, "compute_metrics", improving)
        assert tiny.command("train", config, "--work-dir", work, options=options) == 0

    # The run without the hook has the weights that are averaged.
    averages = {1: detector(trained / "iter_1.pth")}
    for step in (2, 3, 4):
        plain = detector(trained / f"iter_{step}.pth")
        averages[step] = {key: before.lerp(plain[key], 0.25) for key, before in averages[step - 1].items()}
    assert not all(map(torch.allclose, averages[4].values(), plain.values()))
    for name, step in (("burn_in", 2), ("iter_3", 3), ("best", 4), ("detector", 4)):
        torch.testing.assert_close(detector(work / f"{name}.pth"), averages[step], rtol=0, atol=0)
    assert outcomes(work / "start") == outcomes(trained / "start")
    scored = json.loads((work / "metrics.json").read_text())["foggy"]["run"]["weights"]
    assert scored == weights_digest(Predictor(work / "detector.pth").model.detector)

    assert tiny.command("test", config, work / "iter_4.pth") == 0
    assert outcomes(work / "scores/iter_4") == outcomes(work) != outcomes(trained)
    words = ["--domains", "city", "--test", f"city={data / 'cityscapes/leftImg8bit/val'}"]
    assert tiny.command("test", config, work / "best.pth", *words) == 0
    assert outcomes(work / "scores/best") == validated[-1]

    (resumed := tmp_path / "resumed").mkdir()
    shutil.copy(work / "iter_3.pth", resumed)
    assert tiny.command("train", config, "--work-dir", resumed, "--resume") == 0
    torch.testing.assert_close(detector(resumed / "detector.pth"), averages[4], rtol=0, atol=0)
