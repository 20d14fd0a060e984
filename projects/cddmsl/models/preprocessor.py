"""Normalisation and padding of a batch and its twins."""

from mmdet.models import DetDataPreprocessor
from mmdet.registry import MODELS
from mmengine.model import ImgDataPreprocessor


@MODELS.register_module()
class PairPreprocessor(DetDataPreprocessor):
    """Gives `twins`, when a batch has them, exactly the treatment of `inputs`."""

    def forward(self, data: dict, training: bool = False) -> dict:
        batch = super().forward({"inputs": data["inputs"], "data_samples": data["data_samples"]}, training)
        if "twins" in data:
            batch["twins"] = ImgDataPreprocessor.forward(self, {"inputs": data["twins"]}, training)["inputs"]
        return batch
