"""Upright boxes from other shapes. A box is continuous `x1 y1 x2 y2`, and y points down."""

import math
from collections.abc import Sequence

import numpy as np

Box = tuple[float, float, float, float]
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def bounds(points: Sequence[float]) -> Box:
    """Of `x y x y ...`."""
    if len(points) < 4 or len(points) % 2 or not all(map(math.isfinite, points)):
        raise ValueError(f"a shape needs two or more points, not {list(points[:8])}")
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def from_corner(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def scaled(box: Box, width: float, height: float) -> Box:
    return box[0] * width, box[1] * height, box[2] * width, box[3] * height


def rotated(box: Box, degrees: float, pivot: tuple[float, float] | None = None) -> Box:
    """The bounds of the box after a clockwise turn about `pivot`, by default its centre."""
    if not degrees:
        return box
    x1, y1, x2, y2 = box
    centre = complex(*(pivot or ((x1 + x2) / 2, (y1 + y2) / 2)))
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = [centre + (complex(x, y) - centre) * turn for x in (x1, x2) for y in (y1, y2)]
    return bounds([round(value, 9) for corner in corners for value in (corner.real, corner.imag)])


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Box:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    reach_x, reach_y = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return from_centre(x, y, 2 * reach_x, 2 * reach_y)


def reframed(boxes: np.ndarray, drawn_on: Sequence[float], orientation: int, size: Sequence[int]) -> np.ndarray:
    """Turn (N, 4) boxes as an EXIF orientation turns their `drawn_on` (width, height) frame, and scale to `size`."""
    width, height = drawn_on
    if orientation >= 5:
        boxes, width, height = boxes[:, [1, 0, 3, 2]], height, width
    x1, y1, x2, y2 = boxes.T
    if orientation in (2, 3, 6, 7):
        x1, x2 = width - x2, width - x1
    if orientation in (3, 4, 7, 8):
        y1, y2 = height - y2, height - y1
    return np.stack([x1, y1, x2, y2], axis=1) * ([size[0] / width, size[1] / height] * 2)


def same_shape(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether one (width, height) is the other resized, give or take rounding."""
    return math.isclose(first[0] * second[1], first[1] * second[0], rel_tol=0.005 + 1 / max(20, min(*first, *second)))
