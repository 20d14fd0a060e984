"""Stylisers that need one style image and no training. Images are (H, W, 3) uint8, of any two sizes.

A styliser returns `image` in the look of `style`, at its own size and with nothing moved.
"""

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

_SAMPLED_PIXELS = 16_384
# Added to each colour variance. Grey images have a singular covariance, and JPEG noise must not become colour.
_VARIANCE_FLOOR = 16.0


def _colour_statistics(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = max(1, int((image.shape[0] * image.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    pixels = image[::step, ::step].reshape(-1, 3)
    return pixels.mean(0), np.cov(pixels.T, bias=True) + _VARIANCE_FLOOR * np.eye(3)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


def _contrast(detail: np.ndarray) -> float:
    return cv2.norm(detail, cv2.NORM_L1) / detail.size + 0.1


@TRANSFORMS.register_module()
class ColourTransfer:
    """The least change of colours that matches the style's mean and covariance (Pitié and Kokaram, 2007)."""

    def __call__(self, image: np.ndarray, style: np.ndarray) -> np.ndarray:
        (mean, covariance), (style_mean, style_covariance) = _colour_statistics(image), _colour_statistics(style)
        root, inverse_root = _power(covariance, 0.5), _power(covariance, -0.5)
        mixing = inverse_root @ _power(root @ style_covariance @ root, 0.5) @ inverse_root
        return cv2.transform(image, np.column_stack([mixing, style_mean - mixing @ mean]))


@TRANSFORMS.register_module()
class DetailTransfer:
    """Matches the contrast in each band of a Laplacian pyramid: the blur of fog, the flatness or grain of paint.

    Args:
        bands: The number of octaves, from the finest.
        max_gain: No band is scaled up or down by more than this.
    """

    def __init__(self, bands: int = 4, max_gain: float = 3.0) -> None:
        self.bands, self.max_gain = bands, max_gain

    def __call__(self, image: np.ndarray, style: np.ndarray) -> np.ndarray:
        style = cv2.resize(style, image.shape[1::-1], interpolation=cv2.INTER_AREA)
        (result, details), (_, style_details) = self._pyramid(image), self._pyramid(style)
        for detail, style_detail in zip(details[::-1], style_details[::-1], strict=True):
            gain = _contrast(style_detail) / _contrast(detail)
            result = cv2.pyrUp(result, dstsize=detail.shape[1::-1])
            cv2.scaleAdd(detail, np.clip(gain, 1 / self.max_gain, self.max_gain), result, dst=result)
        return cv2.convertScaleAbs(np.maximum(result, 0, out=result))  # Rounds, and stops at 255.

    def _pyramid(self, image: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The coarsest level, and the details from fine to coarse."""
        level: np.ndarray = image.astype(np.float32)
        details = []
        for _ in range(self.bands):
            coarser = cv2.pyrDown(level)
            level -= cv2.pyrUp(coarser, dstsize=level.shape[1::-1])
            details.append(level)
            level = coarser
        return level, details
