"""The paper's joint step as a GPU would run it, without one: where tensors lie, and what makes the host wait."""

import traceback
from collections import Counter
from pathlib import Path

import pytest
import torch
import torchvision
from mmengine.optim import build_optim_wrapper
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import cddmsl
import tiny
from cddmsl.experiment.settings import read_config

aten = torch.ops.aten
pytestmark = pytest.mark.usefixtures("data")


@pytest.fixture(autouse=True)
def visible_nms(monkeypatch):
    """A compiled mmcv's NMS bypasses torch's dispatcher, so it could be neither counted nor given fake tensors."""
    monkeypatch.setattr("mmcv._ext.nms", lambda *args, iou_threshold, offset: torchvision.ops.nms(*args, iou_threshold))


def caller():
    """The product's innermost file on the stack."""
    files = (Path(frame.filename) for frame in reversed(traceback.extract_stack()))
    return next(file.name for file in files if Path(cddmsl.__file__).parent in file.parents)


class Waits(TorchDispatchMode):
    """Counts the operations whose result or shape the host reads from the device, and blocking copies."""

    def __init__(self):
        super().__init__()
        self.found = Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op is torch.ops.torchvision.nms.default:
            self.found["nms"] += 1
            return torch.arange(30, device=args[0].device)  # A fake tensor has no values to decide on.
        if op in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
            indices = [index for index in args[1] if index is not None]
            waits = any(index.dtype == torch.bool or index.device != args[0].device for index in indices)
        elif op is aten._to_copy.default:
            waits = kwargs.get("device", args[0].device) != args[0].device and not kwargs.get("non_blocking")
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags)
        if waits:
            self.found[f"{op} in {caller()}"] += 1
        return op(*args, **kwargs)


class Constants(TorchFunctionMode):
    """Counts tensors made from Python's numbers on the device, which is a blocking copy too."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function in (torch.tensor, torch.Tensor.new_tensor) and result.is_cuda:
            self.found[f"a constant in {caller()}"] += 1
        return result


def crowded_batch():
    batch = tiny.batch()
    batch["data_samples"][0].ignored_instances = batch["data_samples"][0].gt_instances[:1]
    batch["data_samples"][1].gt_instances = batch["data_samples"][1].gt_instances[:0]
    return batch


def test_forward_backward_and_optimiser_wait_only_for_nms(monkeypatch):
    model = tiny.model()
    model.joint, optimiser = True, build_optim_wrapper(model, read_config(tiny.CITY).optim_wrapper)
    batch = model.data_preprocessor(crowded_batch(), training=True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # Takes the GPU's branches.
    with Waits() as waits:
        optimiser.update_params(sum(model(**batch, mode="loss").values()))
    assert waits.found == {"nms": 2}
    assert optimiser.skipped == 0


@pytest.mark.skipif(torch.__version__ < "2.7", reason="Its fake CUDA tensors need a driver.")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_losses_of_a_fake_gpu_stay_there():
    model = tiny.model()
    model.joint, batch = True, model.data_preprocessor(crowded_batch(), training=True)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():  # It refuses to mix devices.
        for network in (model, model.v2l.mapper, *model._initial):
            for module in network.modules():
                for tensors in (module._parameters, module._buffers):
                    tensors.update({name: value.to("cuda") for name, value in tensors.items() if value is not None})
        images, twins, *samples = (
            part.to("cuda") for part in (batch["inputs"], batch["twins"], *batch["data_samples"])
        )
        with Waits() as waits, Constants(waits.found):
            losses = model(images, samples, "loss", twins=twins)
    assert waits.found == {"nms": 2}
    assert len(losses) == 7
    assert all(loss.is_cuda for loss in losses.values())
