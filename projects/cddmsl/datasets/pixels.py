"""The one rule that turns any picture's values into the 8-bit colours that the models take."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

_SAMPLE_PIXELS = 250_000  # Enough to judge a picture's range.
_STRIP_PIXELS = 250_000  # Converted at a time, so that no float copy of a large picture is made.
_CLIPPED_PERCENT = 0.5  # At each end. Thermal sensors are sold with up to this share of faulty pixels.
_MARGIN = 0.15  # Small hot or cold objects may widen the range by this share, and so keep their detail.
_FEW_LEVELS = 32  # A mask or a diagram, in which every level has a meaning.
_LIGHT_INK = 200


class Frame(NamedTuple):
    """An image, or one frame of a video. The last three fields are None for an image."""

    pixels: np.ndarray  # (H, W, 3) uint8 BGR.
    path: Path | None = None  # None for a picture in memory.
    number: int | None = None  # From 0.
    seconds: float | None = None
    fps: float | None = None


def as_bgr(values: np.ndarray, rgb: bool = False) -> np.ndarray:
    """(H, W, 3) uint8 BGR, which may be `values` itself.

    `values` is (H, W) or (H, W, 1 to 4), of any real type. The last of two or four channels is opacity.
    """
    values = np.atleast_3d(values)
    channels = values.shape[2]
    alpha = _opacity(values[..., -1]) if channels in (2, 4) else None
    if values.dtype != np.uint8:
        values = _eight_bits(values[..., : 3 if channels > 2 else 1], alpha)
    if channels < 3:
        colours = cv2.cvtColor(values[..., 0], cv2.COLOR_GRAY2BGR)
    elif rgb or values.shape[2] == 4:
        colours = cv2.cvtColor(values, cv2.COLOR_RGB2BGR if rgb else cv2.COLOR_BGRA2BGR)
    else:
        colours = values
    return colours if alpha is None else _on_background(colours, alpha)


def pil_values(image: Image.Image) -> np.ndarray:
    """What `as_bgr` takes with `rgb`. Pillow's own conversion would clip the deep modes at 255."""
    if image.mode.startswith(("I", "F")):
        values, clear = np.asarray(image), image.info.get("transparency")
        return values if clear is None else np.dstack([values, (values != clear).astype(values.dtype)])
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _strips(picture: np.ndarray) -> list[slice]:
    rows = math.ceil(_STRIP_PIXELS / picture.shape[1])
    return [slice(top, top + rows) for top in range(0, len(picture), rows)]


def _scaled(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """256 equal steps from `black` to `white`. NaN becomes black."""
    scaled, exact = np.empty(values.shape, np.uint8), np.result_type(values.dtype, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in _strips(values):
            levels = (values[rows].astype(exact) - black) * (256 / (white - black))
            scaled[rows] = np.fmin(np.fmax(levels, 0), 255)
    return scaled


def _eight_bits(values: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _SAMPLE_PIXELS))
    sample = values[::step, ::step].astype(np.float64)
    if alpha is not None and alpha.any():
        sample[alpha[::step, ::step] == 0] = np.nan
    with np.errstate(over="ignore", invalid="ignore"):
        black, white = _black_and_white(sample, 1 if values.dtype.kind in "fb" else 65535)
    return _scaled(values, black, white)


def _black_and_white(sample: np.ndarray, top: int) -> tuple[float, float]:
    """The values to show as black and as white. `top` is white by the convention of the picture's type."""
    whole_range = (0, 1 if top == 1 else 65536)
    valid = np.isfinite(sample)
    levels = np.unique(sample[valid])
    if len(levels) > _FEW_LEVELS:  # Stuck pixels and "no data" areas share one extreme value, however many they are.
        valid &= (sample > levels[0]) & (sample < levels[-1])
        levels = levels[1:-1]
    if not len(levels):
        return whole_range
    if _are_bytes(levels * 255 / top) and len(levels) > 1:  # An 8-bit picture that was widened.
        return whole_range
    kept = sample[valid]
    # The median removes single faulty pixels, and keeps the lamps of a night photo.
    smooth = cv2.medianBlur(np.where(valid, sample, np.median(kept)).astype(np.float32), 3)
    darkest, brightest = float(smooth.min()), float(smooth.max())
    if darkest > -0.05 * top and brightest < 1.05 * top and brightest - darkest > top / 2:
        return whole_range
    if _are_bytes(levels) and brightest - darkest > 255 / 2:
        return 0, 256
    black, white = np.percentile(kept, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]).tolist()
    if black < white:
        margin = _MARGIN * (white - black)
        return float(np.clip(darkest, black - margin, black)), float(np.clip(brightest, white, white + margin))
    return (float(levels[0]), float(levels[-1])) if len(levels) > 1 else whole_range


def _are_bytes(levels: np.ndarray) -> bool:
    return levels[0] >= 0 and levels[-1] <= 255 and np.abs(levels - levels.round()).max() < 1e-3


def _opacity(channel: np.ndarray) -> np.ndarray | None:
    """(H, W) uint8, or None if nothing is transparent."""
    if channel.dtype != np.uint8:  # A 12-bit picture may be opaque at 4095 or at 65535.
        channel = _scaled(channel, 0, max(1, float(np.fmax.reduce(channel, axis=None))))
    alpha = np.ascontiguousarray(channel)
    return alpha if alpha.min() < 255 else None


def _on_background(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend in place with white, or with black if all that is visible would vanish on white."""
    if not (strongest := alpha.max()):  # Screen grabs leave their fourth channel at zero.
        return colours if colours.any() else np.full_like(colours, 255)
    darkest = min(
        cv2.cvtColor(colours[rows], cv2.COLOR_BGR2GRAY).min(where=alpha[rows] > strongest // 2, initial=255)
        for rows in _strips(colours)
    )
    background = 0 if darkest >= _LIGHT_INK else 255
    for rows in _strips(colours):
        opacity = alpha[rows, :, None].astype(np.uint16)
        colours[rows] = (colours[rows] * opacity + background * (255 - opacity) + 127) // 255
    return colours
