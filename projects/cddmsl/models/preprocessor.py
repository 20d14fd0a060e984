"""Normalisation and padding of a batch and its twins."""

from typing import Any

import torch
from mmdet.models import DetDataPreprocessor
from mmdet.registry import MODELS
from mmengine import dist
from mmengine.model import ImgDataPreprocessor
from torch.nn import functional as F


@MODELS.register_module()
class PairPreprocessor(DetDataPreprocessor):
    """Gives `twins` exactly the treatment of `inputs`, and a batch of `unlabelled` pairs that of the labelled one."""

    def __init__(self, non_blocking: bool = True, **settings: Any) -> None:
        super().__init__(non_blocking=non_blocking, **settings)  # The loader pins its batches.

    def forward(self, data: dict, training: bool = False) -> dict:
        batch = super().forward({"inputs": data["inputs"], "data_samples": data["data_samples"]}, training)
        if "twins" in data:
            batch["twins"] = ImgDataPreprocessor.forward(self, {"inputs": data["twins"]}, training)["inputs"]
        if training and dist.get_world_size() > 1:
            # Padding reaches the features near it, so it follows the total batch and not this process's share.
            height, width = batch["inputs"].shape[2:]
            largest = torch.tensor([height, width])
            dist.all_reduce(largest, "max")
            margins = (0, int(largest[1]) - width, 0, int(largest[0]) - height)
            batch |= {
                key: F.pad(batch[key], margins, value=self.pad_value) for key in ("inputs", "twins") if key in batch
            }
        if "unlabelled" in data:
            batch["unlabelled"] = self(data["unlabelled"], training)
        return batch
