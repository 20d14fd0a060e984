"""One batch gives one gradient, however it is spread over processes and passes."""

import os
import sys
from unittest import mock

import pytest
import torch
from mmengine.model import MMDistributedDataParallel
from torch import distributed
from torch.nn import functional as F

import tiny
from cddmsl.engine.launch import exit_together
from cddmsl.engine.optim import GuardedOptimWrapper
from cddmsl.models.passes import train_in_passes

METHODS = ["cddmsl", "caption_pl", "adaptive_mt", "owlvit"]
SIZES = ((64, 96), (80, 72), (96, 64), (70, 130))


class Recorder(GuardedOptimWrapper):
    def step(self):
        self.gradients = {name: p.grad.clone() for name, p in self.model.named_parameters() if p.grad is not None}


def in_whole_pixels(predict):
    """A box inside several anchors ties with them all, and its last bits would choose among them."""

    def rounded(*args):
        for found in (results := predict(*args)):
            found.bboxes = found.bboxes.round()
        return results

    return rounded


# Rounding differs with the batch and the thread count. At a ReLU's kink that switches a whole unit's gradient.
@mock.patch.object(torch.Tensor, "relu_", lambda x: F.silu(x))
@mock.patch.object(torch.Tensor, "relu", lambda x: F.silu(x))
@mock.patch.object(F, "relu", F.silu)
@mock.patch.object(F, "leaky_relu", lambda x, *_: F.silu(x))
def gradients(method, span=slice(4), per_pass=None, barren=False, **options):
    """With `barren`, the last two images have no boxes and give no proposals, and a burn-in step comes first."""
    config = tiny.OWL_CONFIG if method == "owlvit" else tiny.ROOT / f"configs/{method}_city_foggy.py"
    model = tiny.model(config, **{"model.regions_per_image": 3}, **options)
    if model.teacher:
        model.teacher.load_state_dict(model.detector.state_dict())
        model.teacher.predict = in_whole_pixels(model.teacher.predict)
    learned = next(p for p in model.detector.backbone.parameters() if p.requires_grad and p.ndim > 1)
    learned.data *= 1.2  # Away from B0, where the L1 term has a kink.
    batch, unlabelled = tiny.batch(SIZES), tiny.batch(SIZES[::-1], 0)
    if barren:
        for sample in batch["data_samples"][2:]:
            sample.gt_instances = sample.gt_instances[:0]
        own = model.detector._proposals
        model.detector._proposals = lambda out, samples, cfg: [
            boxes[: None if len(s.gt_instances) else 0]
            for boxes, s in zip(own(out, samples, cfg), samples, strict=True)
        ]
    batch = {key: values[span] for key, values in batch.items()}
    if model.teacher:
        batch["unlabelled"] = {key: values[span] for key, values in unlabelled.items()}

    recorder = Recorder(torch.optim.SGD(model.parameters(), lr=0))
    recorder.model = model
    wrapped = MMDistributedDataParallel(model, find_unused_parameters=True) if distributed.is_initialized() else model
    for joint in (False, True) if barren else (True,):
        model.joint = joint
        if per_pass:
            train_in_passes(wrapped, batch, recorder, per_pass)
        else:
            wrapped.train_step(batch, recorder)
    return recorder.gradients


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    # The bias of a transformer's keys cancels in the softmax, so its gradient is rounding alone.
    errors = {name: tiny.relative_error(found[name], expected[name]) for name in expected if "k_proj.bias" not in name}
    print(f"Largest relative error: {max(errors.values()):.0e}")
    assert max(errors.values()) < 1e-4, errors


@pytest.mark.parametrize("method", METHODS)
def test_passes(method, data):
    whole = gradients(method)
    assert_same(gradients(method, per_pass=1), whole)
    assert_same(gradients(method, per_pass=3), whole)


@pytest.mark.parametrize("method", ["cddmsl", "owlvit"])
def test_activation_checkpointing(method, data):
    assert_same(gradients(method, **{"model.backbone.with_cp": True}), gradients(method))


CASES = [dict(method=method, per_pass=per_pass) for method in METHODS for per_pass in (None, 1)]
CASES += [dict(method="cddmsl", barren=True, per_pass=per_pass) for per_pass in (None, 1)]


def test_two_processes_even_when_one_has_no_boxes_and_no_regions(data, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={tiny.free_port()}"]
    tiny.spawn(*launch, __file__, tmp_path / "gradients.pth", PYTHONPATH=str(tiny.ROOT / "tests"))
    for case, found in zip(CASES, torch.load(tmp_path / "gradients.pth"), strict=True):
        assert_same(found, gradients(**case | {"per_pass": None}))


def test_a_run_in_passes_ends_like_the_plain_one(data, trained, tmp_path):
    assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options={"train_cfg.images_per_pass": 1}) == 0
    torch.testing.assert_close(*(torch.load(work / "iter_4.pth")["state_dict"] for work in (tmp_path, trained)))
    split, plain = (tiny.logged_steps(work)[3] for work in (tmp_path, trained))
    assert {key: split[key] for key in plain if "loss" in key} == pytest.approx(
        {key: value for key, value in plain.items() if "loss" in key}, rel=1e-3, abs=1e-6
    )


def test_running_out_of_memory_names_the_setting(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "cddmsl.models.detectors.faster_rcnn.backbone.C4ResNet.forward",
        lambda *_: torch.empty(2**60, dtype=torch.uint8),
    )
    for options, advice in (
        ({}, "out of memory"),
        ({"score_start": False}, "train_cfg.images_per_pass=1"),
        ({"score_start": False, "train_cfg.images_per_pass": 1}, "with_cp=True"),
    ):
        assert tiny.command("train", tiny.CITY, "--work-dir", tmp_path, options=options) == 1
        assert advice in capsys.readouterr().err


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    rank = int(os.environ["RANK"])
    results = [gradients(span=slice(2 * rank, 2 * rank + 2), **case) for case in CASES]
    if rank == 0:
        torch.save(results, sys.argv[1])
    exit_together()
