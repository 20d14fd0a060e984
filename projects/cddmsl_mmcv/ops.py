"""Imported as `mmcv._ext`: what MMDetection needs from mmcv's compiled ops, served by torchvision."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    far_edges = boxes.new_tensor([0, 0, offset, offset], dtype=torch.float32) if offset else 0
    return torchvision.ops.nms(boxes.float() + far_edges, scores.float(), iou_threshold)


def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **settings: Any) -> None:
    if settings["pool_mode"] != 1:
        _unavailable("roi_align with max pooling")()
    sampling = (settings["spatial_scale"], settings["sampling_ratio"], settings["aligned"])
    output.copy_(torchvision.ops.roi_align(features.float(), rois.float(), output.shape[2:], *sampling))


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_input: Tensor, **settings: Any
) -> None:
    shapes = (*grad_output.shape[2:], *grad_input.shape)
    scale, ratio, aligned = settings["spatial_scale"], settings["sampling_ratio"], settings["aligned"]
    backward = torch.ops.torchvision._roi_align_backward
    grad_input.copy_(backward(grad_output.float(), rois.float(), scale, *shapes, ratio, aligned))


def _unavailable(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(
            f"mmcv's op `{name}` needs a compiled mmcv. This environment has mmcv-lite, to which cddmsl adds only "
            "NMS and RoIAlign. Install mmcv 2.1.0 in place of mmcv-lite to use it."
        )

    return refuse


def __getattr__(name: str) -> Callable[..., NoReturn]:
    # mmcv asserts on import that every op exists, so the error has to wait for the call.
    if name.startswith("__"):
        raise AttributeError(name)
    return _unavailable(name)
