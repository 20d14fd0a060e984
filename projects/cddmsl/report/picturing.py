"""Making a run's pictures, while its data and weights are at hand. Only this part of the page needs PyTorch."""

import base64
import io
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from mmengine import Config
from PIL import Image

from cddmsl.captioning.captioner import Captioner, find_mapper
from cddmsl.common.checkpoints import FINAL
from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.names import ClassList
from cddmsl.datasets.images import decode
from cddmsl.datasets.pairs import build_domains, switched_on
from cddmsl.datasets.sets import load_training_sets
from cddmsl.experiment.settings import uses_mapper
from cddmsl.models.language.gpt2 import GPT2
from cddmsl.prediction.predictor import Predictor
from cddmsl.report.folders import Folder
from cddmsl.report.pictures import Pair, Pictures, View

_PAIRS = 4
_TESTED_SIDE, _PAIR_SIDE = 560, 320  # Pixels of the longer side.


def make_pictures(cfg: Config, folder: Folder) -> Pictures:
    """Whatever cannot be made becomes a note: a finished run must not fail over its page."""
    made = Pictures()
    domains = switched_on(cfg.test_dataloader.dataset.domains)
    for name, failures in folder.failures.items():
        for example in failures.best + failures.worst:
            with collect_problems(made.notes):
                image = decode(Path(example.file), domains.get(name, {}).get("exif", True))
                made.tested[example.file] = _jpeg(image, _TESTED_SIDE)

    checkpoint = Path(folder.run.checkpoint or folder.path / FINAL)
    # The config's twins say nothing about a checkpoint that was trained elsewhere.
    if checkpoint.is_file() and checkpoint.parent.samefile(folder.path):
        made.weights = f"{checkpoint.name} {checkpoint.stat().st_mtime_ns}"
        kept = folder.pictures
        if kept.weights == made.weights and not kept.notes:
            made.pairs = kept.pairs
        else:
            with collect_problems(made.notes):
                _add_pairs(made, cfg, checkpoint)
    return made


def _add_pairs(made: Pictures, cfg: Config, checkpoint: Path) -> None:
    """The pairs stay if their captions fail."""
    views: list[tuple[View, np.ndarray]] = []
    for file, look, *images in _twins(cfg.train_dataloader.dataset):
        source, twin = (View(_jpeg(image, _PAIR_SIDE)) for image in images)
        made.pairs.append(Pair(file, look, source, twin))
        views += zip((source, twin), images, strict=True)
    if views and uses_mapper(cfg):
        language_model = cfg.get("mapper", {}).get("model", {}).get("language_model", GPT2)
        # A published mapper trains a detector without GPT-2, and a page is no reason to download it.
        if not _at_hand(language_model):
            raise InputError(
                f"There are no captions, as {language_model} is not here. `cddmsl caption` downloads GPT-2."
            )
        predictor = Predictor(checkpoint, precision=cfg.model.get("precision", "auto"))
        captioner = Captioner(predictor, find_mapper([predictor]), language_model)
        for view, image in views:
            (view.caption,) = captioner(predictor, image)


def _at_hand(model: str) -> bool:
    try:
        return Path(model).is_dir() or isinstance(try_to_load_from_cache(model, "config.json"), str)
    except HFValidationError:  # A folder that has moved.
        return False


def _twins(dataset: Mapping) -> list[tuple[str, str, np.ndarray, np.ndarray]]:
    """File name, look, source and twin of labelled images from all over the set. The looks take turns."""
    looks, *_ = build_domains(dataset.get("twins"), None, None)
    if not looks:
        return []
    sets = load_training_sets(switched_on(dataset["labelled"]), ClassList(dataset["classes"], dataset.get("aliases")))
    pictures = [(record, image_set.exif) for image_set in sets.values() for record in image_set.records]
    chosen = pictures[:: max(len(pictures) // _PAIRS, 1)][:_PAIRS]
    for twins in looks.values():
        twins.prepare(chosen)
    random, made = np.random.default_rng(0), []
    for (record, exif), (look, twins) in zip(chosen, cycle(looks.items())):
        source = decode(record.image, exif)
        made.append((record.image.name, look, source, twins.twin(record, source, random)))
    return made


def _jpeg(image: np.ndarray, side: int) -> str:
    """`image` is (H, W, 3) uint8 BGR."""
    picture, file = Image.fromarray(image[..., ::-1]), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(file, "JPEG", quality=70, optimize=True)
    return base64.b64encode(file.getvalue()).decode()
