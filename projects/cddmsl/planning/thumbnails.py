"""Compare many images by small grey copies, in about linear time."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from cddmsl.common.errors import InputError
from cddmsl.datasets.images import open_image, refusing_damage

_SIDE = 32
_NEIGHBOURS = 6
_FREQUENCIES = np.triu_indices(6)


class Thumbnails:
    """Images are known by their place in `images`. Size, brightness and contrast play no part."""

    def __init__(self, images: Sequence[Path]) -> None:
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            self._outlines, self._details = map(np.stack, zip(*pool.map(_read, images), strict=True))

    def distance(self, first: int, second: int) -> float:
        """One minus the correlation: 0 for equal images, and about 1 for unrelated ones. It tolerates some motion."""
        return 1 - float(np.vdot(self._outlines[first], self._outlines[second]))

    def typical_distance(self) -> float:
        pairs = np.random.default_rng(0).integers(len(self._outlines), size=(500, 2))
        return float(np.median([self.distance(*pair) for pair in pairs]))

    def close_pairs(self, limit: float) -> dict[tuple[int, int], float]:
        """The pairs whose details are nearer than `limit` after any flip or quarter turn, with that distance."""
        # Flips and turns only change the signs and the order of these cosine coefficients.
        spectra = (np.abs(cv2.dct(details)) for details in self._details)
        keys = np.stack([(spectrum + spectrum.T)[_FREQUENCIES] for spectrum in spectra])
        keys += np.random.default_rng(0).normal(0, 1e-6, keys.shape)  # A tree cannot split equal keys.
        pairs: dict[tuple[int, int], float] = {}
        # An approximate search stays fast in many dimensions, and still finds what is much nearer than the rest.
        nearest = KDTree(keys).query(keys, range(1, min(_NEIGHBOURS, len(keys)) + 1), eps=3)[1]
        for first, (details, others) in enumerate(zip(self._details, nearest, strict=True)):
            turned = np.stack([view[::y, ::x] for view in (details, details.T) for y in (1, -1) for x in (1, -1)])
            distances = 1 - (self._details[others].reshape(len(others), -1) @ turned.reshape(8, -1).T).max(1)
            close = zip(others.tolist(), distances.tolist(), strict=True)
            pairs |= {(first, other): distance for other, distance in close if distance < limit and other != first}
        return pairs


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The thumbnail, and its details alone. Each is (side, side) with mean 0 and length 1, or 0 for a blank image."""
    try:
        with refusing_damage(path), open_image(path) as image:
            image.draft("L", (4 * _SIDE, 4 * _SIDE))  # A JPEG is then decoded at a fraction of its size.
            grey = image.convert("F" if image.mode[0] in "IF" else "L")
            pixels = np.nan_to_num(np.array(grey.resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32))
    except InputError:
        pixels = np.zeros((_SIDE, _SIDE), np.float32)  # Naming damaged files is the job of `cddmsl check`.
    pixels -= pixels.mean()
    details = pixels - cv2.GaussianBlur(pixels, (0, 0), 2)
    return pixels / (np.linalg.norm(pixels) + 1e-6), details / (np.linalg.norm(details) + 1e-6)
