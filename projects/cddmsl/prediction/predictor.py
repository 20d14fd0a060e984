"""A detector from one checkpoint, with no other file and no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.registry import MODELS
from mmengine import ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope

import cddmsl.registration  # noqa: F401
from cddmsl.engine import checkpoints
from cddmsl.engine.launch import choose_device
from cddmsl.errors import InputError
from cddmsl.models.precision import autocast
from cddmsl.models.views import centre_square
from cddmsl.weights.files import Tensors


class Detections(NamedTuple):
    """Best first. `boxes` are `x1 y1 x2 y2` in the pixels of the picture as displayed, and `labels` are names."""

    boxes: list[list[float]]
    scores: list[float]
    labels: list[str]


class Predictor:
    """Builds the model from the checkpoint's plain settings. The config text in it is never executed."""

    def __init__(self, checkpoint: str | Path, score_thr: float = 0.3, precision: str = "auto") -> None:
        self.checkpoint = path = Path(checkpoint)
        content = checkpoints.load_detector(path)
        settings, pipeline = ConfigDict(content["meta"]["model"]), content["meta"]["test_pipeline"]
        _require_registered_names(path, [settings, pipeline])
        settings.update(objectives=None, train_cfg=None, precision=precision)
        self.settings = settings
        init_default_scope("mmdet")
        self.model = MODELS.build(settings).to(choose_device()).eval()
        Tensors.of(path, content).under("detector.").fill(self.model.detector)
        self.model.detector.score_thr = score_thr
        self.classes: tuple[str, ...] = self.model.classes
        self._pipeline = Compose(pipeline[1:])  # The first step loads the file.

    @torch.no_grad()
    def __call__(self, image: np.ndarray) -> Detections:
        """`image` is (H, W, 3) uint8 BGR."""
        found = self.model.test_step(self._batch(image))[0].pred_instances
        names = [self.classes[label] for label in found.labels.tolist()]
        return Detections(found.bboxes.tolist(), found.scores.tolist(), names)

    @torch.no_grad()
    def embed(self, image: np.ndarray, boxes: Sequence[Sequence[float]] = ()) -> torch.Tensor:
        """(1 + boxes, embed_dim): the image's central square, then each `x1 y1 x2 y2` box in its pixels."""
        detector = self.model.detector
        square = centre_square(torch.from_numpy(image).permute(2, 0, 1).float(), detector.encoder.input_size)
        square = self.model.data_preprocessor({"inputs": [square], "data_samples": None})["inputs"]
        with autocast(self.model.precision, square.device):
            embeddings = [detector.encoder.embed(square)]
            if boxes:
                batch = self.model.data_preprocessor(self._batch(image))
                scaled = square.new_tensor(boxes) * square.new_tensor(batch["data_samples"][0].scale_factor).repeat(2)
                embeddings.append(detector.embed_regions(detector.features(batch["inputs"]), [scaled]))
        return torch.cat(embeddings)

    def _batch(self, image: np.ndarray) -> dict:
        return pseudo_collate(
            [self._pipeline({"img": image, "img_shape": image.shape[:2], "ori_shape": image.shape[:2]})]
        )


def _require_registered_names(path: Path, value: Any, key: str = "") -> None:
    """Registries import a dotted type and a scope, and mmcv evaluates the type of NMS."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            _require_registered_names(path, item, str(inner))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_registered_names(path, item, key)
    elif key == "_scope_" or (key.endswith(("type", "detector")) and not str(value).isidentifier()):
        raise InputError(f"{path} asks to import {value!r}. If you trust it, use it through `DetInferencer`.")
