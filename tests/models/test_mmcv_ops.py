import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchvision
from mmcv import _ext, ops


def test_nms_with_both_box_conventions():
    boxes, scores = torch.tensor([[0.0, 0, 2, 2], [1, 0, 3, 2], [9, 9, 12, 12]]), torch.tensor([0.5, 0.9, 0.1])
    assert ops.nms(boxes, scores, 0.4)[1].tolist() == [1, 0, 2]  # IoU 1/3
    assert ops.nms(boxes, scores, 0.4, offset=1)[1].tolist() == [1, 2]  # IoU 1/2


def test_roi_align_and_its_gradient():
    maps, rois = torch.randn(2, 3, 9, 11, requires_grad=True), torch.tensor([[1, 3.0, 2, 30, 21], [0, -4, 0, 9, 50]])
    found = ops.RoIAlign((3, 4), 0.25)(maps, rois)
    expected = torchvision.ops.roi_align(maps, rois, (3, 4), 0.25, 0, aligned=True)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), maps) for out in (found, expected)))


@pytest.mark.skipif(not _ext.__file__.endswith(".py"), reason="this mmcv is compiled")
def test_other_ops_say_what_they_need():
    with pytest.raises(NotImplementedError, match=r"softnms.*compiled mmcv"):
        ops.soft_nms(torch.tensor([[0.0, 0, 2, 2]]), torch.ones(1))


@pytest.mark.parametrize("compiled", [False, True])
def test_an_mmcv_in_another_folder_gets_the_ops_unless_it_has_its_own(compiled, tmp_path):
    """Nothing imports cddmsl here, as in MMDetection's own tools."""
    (tmp_path / "mmcv").mkdir()
    (tmp_path / "mmcv/__init__.py").touch()
    if compiled:
        (tmp_path / "mmcv/_ext.py").touch()
    program = "from importlib.util import find_spec; print(find_spec('mmcv._ext').origin)"
    origin = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert Path(origin).parent.name == ("mmcv" if compiled else "cddmsl_mmcv")
