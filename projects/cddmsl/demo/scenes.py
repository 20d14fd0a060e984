"""Drawn street scenes with exact boxes, in three looks."""

import colorsys
import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

WIDTH, HEIGHT = 320, 224
_SPRITE = 200  # Objects are drawn on a square of this side, then scaled down, which smooths their edges.
Random = np.random.Generator


def _tint(rng: Random, hue: tuple[float, float] = (0, 1), saturation: float = 0.7, value: float = 0.85) -> tuple:
    shade = colorsys.hsv_to_rgb(rng.uniform(*hue), saturation * rng.uniform(0.7, 1), value * rng.uniform(0.75, 1))
    return tuple(round(255 * level) for level in shade)


def _car(pen: ImageDraw.ImageDraw, rng: Random) -> None:
    paint = _tint(rng)
    pen.polygon([(40, 100), (65, 62), (135, 62), (165, 100)], paint)
    pen.rounded_rectangle((0, 95, 199, 140), 14, paint)
    pen.polygon([(55, 97), (71, 70), (97, 70), (97, 97)], "lightcyan")
    pen.polygon([(104, 97), (104, 70), (130, 70), (150, 97)], "lightcyan")
    for x in (25, 135):
        pen.ellipse((x, 120, x + 40, 160), "silver", "black", 11)


def _house(pen: ImageDraw.ImageDraw, rng: Random) -> None:
    ridge = int(rng.integers(0, 40))
    pen.rectangle((20, 85, 180, 199), _tint(rng, saturation=0.35, value=1))
    pen.polygon([(0, 88), (100, ridge), (199, 88)], _tint(rng, (0, 0.08), value=0.65))
    pen.rectangle((85, 135, 115, 199), "saddlebrown")
    for x in (35, 133):
        pen.rectangle((x, 110, x + 32, 145), "lightblue", "white", 4)


def _tree(pen: ImageDraw.ImageDraw, rng: Random) -> None:
    pen.rectangle((90, 100, 110, 199), _tint(rng, (0.05, 0.09), value=0.45))
    for x, y in rng.integers((45, 0), (85, 70), (8, 2)).tolist():
        pen.ellipse((x, y, x + 72, y + 68), _tint(rng, (0.25, 0.38), 0.9, 0.55))


def _person(pen: ImageDraw.ImageDraw, rng: Random) -> None:
    shirt, trousers, stride = _tint(rng), _tint(rng, value=0.45), int(rng.integers(12, 30))
    for side in (-1, 1):
        pen.line((100 + 9 * side, 115, 100 + stride * side, 196), trousers, 17)
        pen.line((100 + 18 * side, 52, 100 + int(rng.integers(32, 48)) * side, 112), shirt, 12)
    pen.rounded_rectangle((79, 42, 121, 122), 9, shirt)
    pen.ellipse((81, 2, 119, 43), _tint(rng, (0.05, 0.09), 0.5, 1))


# Each class's drawing, and the range of its longer side in pixels.
OBJECTS: dict[str, tuple[Callable[[ImageDraw.ImageDraw, Random], None], tuple[int, int]]] = {
    "car": (_car, (55, 115)),
    "house": (_house, (60, 115)),
    "tree": (_tree, (60, 125)),
    "person": (_person, (55, 100)),
}


def _landscape(rng: Random, horizon: int) -> Image.Image:
    scene = Image.new("RGB", (WIDTH, HEIGHT), _tint(rng, (0.53, 0.6), 0.45, 1))
    pen = ImageDraw.Draw(scene)
    for x, y, size in rng.integers((-20, 0, 30), (WIDTH, horizon - 25, 70), (3, 3)).tolist():
        pen.ellipse((x, y, x + size, y + size // 3), "white")
    for x, size in rng.integers((-80, 90), (WIDTH, 200), (3, 2)).tolist():
        pen.ellipse((x, horizon - size // 6, x + size, horizon + size // 6), _tint(rng, (0.2, 0.4), 0.35, 0.7))
    pen.rectangle((0, horizon, WIDTH, HEIGHT), _tint(rng, (0.16, 0.28), 0.5, 0.85))
    road = int(rng.integers(horizon + 40, HEIGHT - 30))
    asphalt = _tint(rng, saturation=0.05, value=0.6)
    pen.polygon([(0, road), (WIDTH, road - 12), (WIDTH, road + 22), (0, road + 34)], asphalt)
    return scene


def draw_scene(rng: Random) -> tuple[Image.Image, list[tuple[str, tuple[int, int, int, int]]]]:
    """A clear scene, and each object's class and `x y width height`."""
    horizon = int(rng.integers(70, 110))
    scene = _landscape(rng, horizon)
    objects: list[tuple[str, tuple[int, int, int, int]]] = []
    for bottom in sorted(rng.integers(horizon + 25, HEIGHT, 7).tolist()):
        name = list(OBJECTS)[rng.integers(len(OBJECTS))]
        paint, sizes = OBJECTS[name]
        sprite = Image.new("RGBA", (_SPRITE, _SPRITE))
        paint(ImageDraw.Draw(sprite), rng)
        sprite = sprite.crop(sprite.getbbox())
        side = min(int(rng.integers(*sizes)), bottom)
        sprite.thumbnail((side, side))
        left, (width, height) = int(rng.integers(WIDTH - sprite.width)), sprite.size
        # A later object stands in front, and may hide a third of an earlier one's width.
        if all(min(left + width, x + w) - max(left, x) < min(w, width) / 3 for _, (x, _, w, _) in objects):
            scene.paste(sprite, (left, bottom - height), sprite)
            objects.append((name, (left, bottom - height, width, height)))
    return scene, objects


def _hazy(scene: Image.Image, rng: Random) -> np.ndarray:
    patches = cv2.resize(rng.uniform(0.5, 1.5, (3, 4)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC).clip(0.3)
    nearness = np.linspace(0.6, 1.4, HEIGHT)[:, None]
    transmission = (nearness * patches * 0.1 * 3 ** rng.random())[..., None]
    pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(rng.uniform(1, 2.2))))
    return pixels * transmission + rng.uniform(180, 225) * (1 - transmission) + rng.normal(0, 7, pixels.shape)


def _dusk(scene: Image.Image, rng: Random) -> np.ndarray:
    light = np.linspace((0.6, 0.33, 0.35), (0.2, 0.18, 0.35), HEIGHT)[:, None] * rng.uniform(0.7, 1.1)
    return np.asarray(scene) * light + rng.normal(0, 5, (HEIGHT, WIDTH, 3))


LOOKS: dict[str, Callable[[Image.Image, Random], np.ndarray]] = {
    "clear": lambda scene, _: np.asarray(scene),
    "hazy": _hazy,
    "dusk": _dusk,
}


def write_scenes(folder: Path, look: str, count: int, seed: int) -> str:
    """Write `count` scenes to `folder/images`. Returns the path of their labels, in COCO's format."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    ids = {name: number for number, name in enumerate(OBJECTS, 1)}
    images, annotations = [], []
    for number in range(1, count + 1):
        rng = np.random.default_rng([seed, number])
        scene, objects = draw_scene(rng)
        file = f"{number:04d}.jpg"
        pixels = LOOKS[look](scene, rng).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / "images" / file, quality=92)
        images.append({"id": number, "file_name": file, "width": WIDTH, "height": HEIGHT})
        annotations += [{"image_id": number, "category_id": ids[name], "bbox": box} for name, box in objects]
    content = {
        "images": images,
        "annotations": [{"id": number, **annotation} for number, annotation in enumerate(annotations, 1)],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
    }
    (labels := folder / "instances.json").write_text(json.dumps(content))
    return str(labels)
