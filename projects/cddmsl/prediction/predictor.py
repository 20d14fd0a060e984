"""A detector from one checkpoint, with no other file and no network, or from class names alone."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.registry import MODELS
from mmengine import Config, ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope
from PIL import Image

from cddmsl.common import checkpoints
from cddmsl.common.device import choose_device
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS
from cddmsl.common.precision import autocast
from cddmsl.common.tensors import Tensors
from cddmsl.models.settings import detector_class, fit_input
from cddmsl.models.views import centre_square
from cddmsl.prediction.drawing import draw
from cddmsl.prediction.layout import Layout
from cddmsl.prediction.pictures import Picture, to_bgr
from cddmsl.prediction.results import Detections, Frame
from cddmsl.prediction.saving import Saver
from cddmsl.prediction.sources import Reader, several
from cddmsl.prediction.summary import Summary

_READY_MADE = CONFIGS / "_base_" / "ready_made.py"
_TRAINED_SCORE_THR = 0.3


class Predictor:
    """Detects objects in paths, PIL images and arrays. Arrays are BGR, as in OpenCV, unless a call says `rgb=True`.

    Args:
        checkpoint: The model is built from its plain settings. The config text in it is never executed.
        score_thr: The lowest score kept: by default 0.3 with a checkpoint, and the ready-made config's without.
        classes: In place of a checkpoint, the names that the ready-made detector looks for.
        pretrained: With `classes`, another OWL-ViT or OWLv2: its name on the hub, or its folder.
        tiles: The most extra passes over parts of a picture, for small objects. 0 is none; by default as trained.
        one_class: Give each object only its likeliest class. Otherwise its box is repeated for each likely class.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        score_thr: float | None = None,
        precision: str = "auto",
        *,
        classes: Sequence[str] | None = None,
        pretrained: str | Path | None = None,
        tiles: int | None = None,
        one_class: bool = True,
    ) -> None:
        if bool(checkpoint) == (classes is not None) or (checkpoint and pretrained):
            raise InputError("Give either a checkpoint, or `classes` with an optional `pretrained`.")
        if not 0 <= (score_thr or 0) <= 1:
            raise InputError(f"score_thr is {score_thr}. Give a number between 0 and 1.")
        init_default_scope("mmdet")
        self.checkpoint = Path(checkpoint or _READY_MADE).expanduser()  # The file that the model is built from.
        if classes is None:
            self._load_checkpoint(self.checkpoint, precision)
        else:
            self._load_ready_made(classes, pretrained, precision)
        self.classes: tuple[str, ...] = self.model.classes
        self.model.one_class = one_class
        self.model.lift_detection_limits()
        if score_thr is not None:
            self.model.detector.score_thr = score_thr
        if tiles is not None:
            self.model.tiles = replace(self.model.tiles, most=tiles)

    def _load_checkpoint(self, path: Path, precision: str) -> None:
        content = checkpoints.load_detector(path)
        settings, pipeline = content["meta"]["model"], content["meta"]["test_pipeline"]
        _require_registered_names(path, [settings, pipeline])
        self._build(settings, pipeline, precision, _TRAINED_SCORE_THR)
        Tensors.of(path, content).under("detector.").fill(self.model.detector)

    def _load_ready_made(self, classes: Sequence[str], pretrained: str | Path | None, precision: str) -> None:
        cfg = Config.fromfile(_READY_MADE)
        cfg.model.update(classes=classes, pretrained=str(pretrained or cfg.model.pretrained))
        cfg.model.update(detector_class(cfg.model).pretrained_settings(cfg.model))
        fit_input(cfg.model, [cfg.test_dataloader.dataset])
        self._build(cfg.model, cfg.test_dataloader.dataset.pipeline, precision, cfg.score_thr)
        self.model.init_weights()

    def _build(self, settings: Mapping, pipeline: Sequence[Mapping], precision: str, score_thr: float) -> None:
        self.settings = ConfigDict({**settings, "objectives": None, "precision": precision})
        self.settings.pop("train_cfg", None)
        self.model = MODELS.build(self.settings).to(choose_device()).eval()
        self.model.detector.score_thr = score_thr
        self.test_settings = (pipeline, settings.get("test_cfg"))  # With the weights, this decides what is detected.
        self._pipeline = Compose(pipeline[1:])  # The first step loads the file.

    def __call__(self, picture: Picture, *, rgb: bool = False, exif: bool = True) -> Detections:
        """The objects in one image file, PIL image or array."""
        return self._detect(self.batch(to_bgr(picture, rgb, exif)))

    def draw(self, picture: Picture, found: Detections, *, rgb: bool = False, exif: bool = True) -> Image.Image:
        """A copy of `picture` with the boxes, names and scores."""
        return draw(to_bgr(picture, rgb, exif), found, self.classes)

    def stream(
        self, inputs: Picture | Iterable[Picture], *, every: int = 1, rgb: bool = False, exif: bool = True
    ) -> Iterator[tuple[Frame, Detections]]:
        """Each picture of files, folders, videos, PIL images and arrays in turn, with its objects.

        Of a video, frames 0, `every`, ... are taken. Bad files raise one `InputError` after the rest is done.
        """
        reader = Reader(every, rgb, exif)
        yield from self.results(reader, several(inputs))
        if reader.problems:
            raise InputError(*sorted(reader.problems))

    def save(
        self,
        inputs: str | Path | Iterable[str | Path],
        out: str | Path,
        *,
        format: str = "json",
        draw: bool = True,
        every: int = 1,
        exif: bool = True,
    ) -> Summary:
        """Do what `cddmsl predict` does with these files and folders. `format` is "json", "coco" or "yolo"."""
        given = list(several(inputs))
        if len(paths := [Path(path).expanduser() for path in given if isinstance(path, str | Path)]) < len(given):
            raise InputError("`save` takes files and folders. For pictures in memory, use `stream` and `draw`.")
        layout, reader = Layout(paths, Path(out).expanduser(), format, draw), Reader(every, exif=exif)
        saver = Saver(layout, reader, self.classes)
        saver.save(self.results(reader, layout.files))
        return saver.summary

    def results(self, reader: Reader, inputs: Iterable[Picture]) -> Generator[tuple[Frame, Detections], None, None]:
        """As `stream`, but bad files are only noted in `reader`."""
        with closing(reader.read(inputs, self.batch)) as batches:
            for frame, batch in batches:
                yield frame, self._detect(batch)
                del frame, batch  # A large picture must not stay while the next one is read.

    @torch.no_grad()
    def embed(self, image: np.ndarray, boxes: Sequence[Sequence[float]] = ()) -> torch.Tensor:
        """(1 + boxes, embed_dim): the image's central square, then each `x1 y1 x2 y2` box in its pixels."""
        detector = self.model.embedder("A caption")
        square = centre_square(torch.from_numpy(image).permute(2, 0, 1).float(), detector.backbone.input_size)
        square = self.model.data_preprocessor({"inputs": [square], "data_samples": None})["inputs"]
        with autocast(self.model.precision, square.device):
            embeddings = [detector.backbone.embed(square)]
            if boxes:
                batch = self.model.data_preprocessor(self.batch(image))
                scaled = square.new_tensor(boxes) * square.new_tensor(batch["data_samples"][0].scale_factor).repeat(2)
                embeddings.append(detector.embed_regions(detector.features(batch["inputs"]), [scaled]))
        return torch.cat(embeddings)

    def batch(self, image: np.ndarray) -> dict:
        """(H, W, 3) uint8 BGR as the model's preprocessor takes it."""
        packed = self._pipeline({"img": image, "img_shape": image.shape[:2], "ori_shape": image.shape[:2]})
        packed["data_samples"].set_metainfo({"original": image})  # Tiles are cut from it.
        return pseudo_collate([packed])

    @torch.no_grad()
    def _detect(self, batch: dict) -> Detections:
        found = self.model.test_step(batch)[0].pred_instances
        names = [self.classes[label] for label in found.labels.tolist()]
        return Detections(found.bboxes.tolist(), found.scores.tolist(), names)


def _require_registered_names(path: Path, value: Any, key: str = "") -> None:
    """Registries import a dotted type and a scope, and mmcv evaluates the type of NMS."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            if inner not in ("aliases", "descriptions"):  # Their keys are class names, and nothing is built from them.
                _require_registered_names(path, item, str(inner))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_registered_names(path, item, key)
    elif key == "_scope_" or (key.endswith(("type", "detector")) and not str(value).isidentifier()):
        raise InputError(f"{path} asks to import {value!r}. If you trust it, use it through `DetInferencer`.")
