"""Making a run's pictures while its data and weights are available. Only this part of the page needs PyTorch."""

import base64
import io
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
from cddmsl.datasets.images import decode
from cddmsl.datasets.pairs import PairDataset, switched_on
from cddmsl.models.language.gpt2 import GPT2
from cddmsl.prediction.predictor import Predictor
from cddmsl.report.folders import Folder, Pair, View

_PAIRS = 4
_TESTED_SIDE, _PAIR_SIDE = 560, 320  # Pixels of the longer side.


def update_pictures(cfg: Config, folder: Folder, training_set: PairDataset | None) -> None:
    """Add the test images that the folder's pictures lack, and replace its twin pairs if there is a training set.

    A picture that cannot be made becomes a note, because a finished run must not fail over its page.
    """
    pictures, domains = folder.pictures, switched_on(cfg.test_dataloader.dataset.domains)
    pictures.notes = []
    for name, failures in folder.failures.items():
        for example in failures.best + failures.worst:
            if example.file not in pictures.tested:  # The file of a stored picture may be gone by now.
                with collect_problems(pictures.notes):
                    image = decode(Path(example.file), domains.get(name, {}).get("exif", True))
                    pictures.tested[example.file] = _jpeg(image, _TESTED_SIDE)
    if training_set is not None:
        with collect_problems(pictures.notes):
            _replace_pairs(cfg, folder, training_set)


def _replace_pairs(cfg: Config, folder: Folder, training_set: PairDataset) -> None:
    """The images come from all over the set, and the unlabelled domains take turns. They stay if captioning fails."""
    labelled = [(record, image_set.exif) for image_set in training_set.sets.values() for record in image_set.records]
    chosen = labelled[:: max(len(labelled) // _PAIRS, 1)][:_PAIRS]
    rng = np.random.default_rng(0)
    folder.pictures.pairs = []
    views: list[tuple[View, np.ndarray]] = []
    for (record, exif), (domain, twins) in zip(chosen, cycle(training_set.twins.items())):
        source = decode(record.image, exif)
        twin = twins.twin(record, source, rng)
        pair = Pair(record.image.name, domain, View(_jpeg(source, _PAIR_SIDE)), View(_jpeg(twin, _PAIR_SIDE)))
        folder.pictures.pairs.append(pair)
        views += [(pair.source, source), (pair.twin, twin)]
    if views and cfg.model.get("v2l") and switched_on(cfg.model.get("objectives")):
        language_model = cfg.get("mapper", {}).get("model", {}).get("language_model", GPT2)
        # A published mapper trains a detector without GPT-2, and a page is no reason to download it.
        if not _is_downloaded(language_model):
            raise InputError(
                f"The twins have no captions, because {language_model} is not on this machine. "
                "`cddmsl caption` downloads GPT-2."
            )
        checkpoint = Path(folder.run.checkpoint or folder.path / FINAL)
        predictor = Predictor(checkpoint, precision=cfg.model.get("precision", "auto"))
        captioner = Captioner(predictor, find_mapper([predictor]), language_model)
        for view, image in views:
            (view.caption,) = captioner(predictor, image)


def _is_downloaded(model: str) -> bool:
    try:
        return Path(model).is_dir() or isinstance(try_to_load_from_cache(model, "config.json"), str)
    except HFValidationError:  # A folder that has moved.
        return False


def _jpeg(image: np.ndarray, side: int) -> str:
    """`image` is (H, W, 3) uint8 BGR."""
    picture, file = Image.fromarray(image[..., ::-1]), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(file, "JPEG", quality=70, optimize=True)
    return base64.b64encode(file.getvalue()).decode()
