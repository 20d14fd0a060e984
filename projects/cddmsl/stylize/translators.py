"""The two ways in which `cddmsl stylize` translates a picture into another style.

A translator is called with a picture and its file, and returns the twin. Both are (H, W, 3) uint8 BGR. Its `settings`
hold all that decides the pixels, in JSON's types.
"""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from cddmsl.common.device import choose_device
from cddmsl.common.errors import InputError, collect_problems
from cddmsl.common.precision import autocast, compute_type
from cddmsl.common.tensors import fingerprint
from cddmsl.datasets.images import decode
from cddmsl.stylize.generator_weights import load_generator
from cddmsl.stylize.networks import STRIDE, to_image, to_tensor
from cddmsl.stylize.training_free import ColourTransfer, DetailTransfer

_STYLISERS: dict[str, Callable] = {"colour": ColourTransfer(), "detail": DetailTransfer()}


class GeneratorTranslator:
    def __init__(self, file: Path, reverse: bool = False, precision: str = "auto") -> None:
        self.device, self.precision = choose_device(), precision
        self.generator = load_generator(file, reverse).to(self.device)
        dtype = str(compute_type(precision, self.device)).removeprefix("torch.")
        self.settings = {"generator": fingerprint(self.generator), "precision": dtype}

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, source: Path) -> np.ndarray:
        height, width = image.shape[:2]
        # Padding leaves every box in place, which resizing would not. The residual blocks need two rows to reflect.
        below, right = (max(-side % STRIDE, 2 * STRIDE - side) for side in (height, width))
        padded = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REFLECT_101)
        try:
            with autocast(self.precision, self.device):
                twin = self.generator(to_tensor(padded)[None].to(self.device))[0, :, :height, :width]
        except torch.OutOfMemoryError:
            raise InputError(f"{source}: is too large for the memory. Scale it down, or use --max-side.") from None
        if not twin.isfinite().all():
            raise InputError(f"{source}: its twin is not finite. Use --precision fp32, or another generator.")
        return to_image(twin)


class StyleTranslator:
    """Training-free. A source's name chooses its style picture, so neither order nor interruption changes a twin."""

    def __init__(self, styles: Sequence[Path], stylisers: Sequence[str]) -> None:
        self.styles, self.stylisers = list(styles), [_STYLISERS[name] for name in stylisers]
        problems: list[str] = []
        digest = hashlib.sha256()
        for style in styles:  # Removing a bad one later would change every picture's choice.
            with collect_problems(problems):
                decode(style)
                digest.update(style.read_bytes())
        if problems:
            raise InputError(*problems)
        self.settings = {"style": digest.hexdigest()[:16], "stylisers": [type(own).__name__ for own in self.stylisers]}

    def __call__(self, image: np.ndarray, source: Path) -> np.ndarray:
        rng = np.random.default_rng(zlib.crc32(bytes(Path(source.name))))
        style = decode(self.styles[rng.integers(len(self.styles))])
        for styliser in self.stylisers:
            image = styliser(image, style)
        return image
