"""Captions of images and regions, through a checkpoint's encoder, a mapper and GPT-2."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from cddmsl.common.errors import InputError
from cddmsl.common.paths import data_path
from cddmsl.common.precision import autocast, freeze
from cddmsl.common.tensors import open_weights
from cddmsl.models.language import mapper_weights
from cddmsl.models.language.gpt2 import GPT2, LanguageModel
from cddmsl.prediction.predictor import Predictor

_CAPTIONS_PER_PASS = 32


def find_mapper(predictors: Sequence[Predictor]) -> Path:
    """The mapper that one of the checkpoints was trained with: beside it, or where its settings say."""
    for predictor in predictors:
        named = data_path((predictor.settings.get("v2l") or {}).get("checkpoint") or "mapper.pth")
        for path in (predictor.checkpoint.with_name(named.name), named):
            if path.is_file():
                return path
    raise InputError(f"No mapper was found for {predictors[0].checkpoint}. Name one with --mapper.")


class Captioner:
    """One mapper and GPT-2 serve every checkpoint, so captions differ only through the encoders."""

    def __init__(self, predictor: Predictor, mapper: Path, language_model: str | None = None) -> None:
        model = predictor.model
        self.precision = model.precision
        self.mapper = mapper_weights.read(mapper, model.detector.backbone.embed_dim).to(model.device)
        freeze(self.mapper, model.compute_type)
        name = language_model or open_weights(mapper).get("meta", {}).get("language_model", GPT2)
        self.language = LanguageModel(name, self.mapper.prefix_const.shape[1], model.device, model.compute_type)

    @torch.no_grad()
    def __call__(self, predictor: Predictor, image: np.ndarray, boxes: Sequence[Sequence[float]] = ()) -> list[str]:
        """The greedy caption of `image`, (H, W, 3) uint8 BGR, and then of each `x1 y1 x2 y2` box in its pixels."""
        embeddings = predictor.embed(image, boxes)
        if embeddings.shape[1] != self.mapper.linear.in_features:
            raise InputError(f"The mapper does not fit the encoder of {predictor.checkpoint}. Caption it on its own.")
        with autocast(self.precision, embeddings.device):
            captions = [self.language.greedy(self.mapper(rows)) for rows in embeddings.split(_CAPTIONS_PER_PASS)]
        return [text for tokens in captions for text in self.language.decode(tokens)]
