"""Makes the development sets, on which every choice in CDDMSL+ is made: `voc` val under known shifts.

    python benchmarks/shifts.py OUT

OUT/<shift>/instances.json is a test set. OUT/<shift>-unlabelled holds the COCO photos under the same shift.
No training augmentation draws this fog, darkness or paint.
"""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from cddmsl.common.names import PRESETS, ClassList
from cddmsl.datasets.images import decode
from cddmsl.datasets.records import Kind, Record
from cddmsl.datasets.sets import load_set

CLASSES = PRESETS["voc"]
WIDTH, HEIGHT = 768, 432  # Of a scene of shrunk photos.
PHOTOS_IN_A_SCENE = 3
UNLABELLED_PICTURES = 80
Random = np.random.Generator
Scene = tuple[np.ndarray, np.ndarray]  # (H, W, 3) BGR, and (N, 4) `x1 y1 x2 y2` in its pixels


def fog(image: np.ndarray, rng: Random) -> np.ndarray:
    patches = cv2.resize(rng.uniform(0.6, 1.4, (3, 4)), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    seen = (rng.uniform(0.25, 0.55) * patches)[..., None]
    hazy = image * seen + (1 - seen) * (rng.uniform(130, 210) + rng.normal(0, 10, 3))
    return cv2.GaussianBlur(hazy, (0, 0), rng.uniform(0.3, 0.8)) + rng.normal(0, 1.5, image.shape)


def dark(image: np.ndarray, rng: Random) -> np.ndarray:
    light = 255 * (image / 255) ** rng.uniform(1.5, 2.2) * rng.uniform(0.15, 0.35)
    return rng.poisson(light * 2) / 2 + rng.normal(0, 2, image.shape)


def paint(image: np.ndarray, rng: Random) -> np.ndarray:
    return cv2.stylization(image, sigma_s=rng.uniform(30, 80), sigma_r=rng.uniform(0.25, 0.5))


def unchanged(image: np.ndarray, rng: Random) -> np.ndarray:
    return image


def in_a_row(records: Sequence[Record], rng: Random) -> Scene:
    """Shrunk photos side by side, on the first one's blurred colours."""
    photos = [decode(record.image) for record in records]
    colours = cv2.resize(photos[0], (5, 3), interpolation=cv2.INTER_AREA)
    scene = cv2.resize(colours, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    sizes = [(np.array(record.size) * rng.uniform(100, 250) / max(record.size)).astype(int) for record in records]
    left, middle, boxes = int(rng.uniform(0, WIDTH - sum(size[0] for size in sizes))), rng.uniform(180, 260), []
    for record, photo, (width, height) in zip(records, photos, sizes, strict=True):
        top = int(middle - height / 2)
        scene[top : top + height, left : left + width] = cv2.resize(
            photo, (width, height), interpolation=cv2.INTER_AREA
        )
        boxes.append(record.boxes * np.tile(np.divide((width, height), record.size), 2) + (left, top) * 2)
        left += width
    return scene, np.concatenate(boxes)


# Each shift's look, and whether its photos are shrunk.
SHIFTS: dict[str, tuple[Callable[[np.ndarray, Random], np.ndarray], bool]] = {
    "clear": (unchanged, False),
    "fog": (fog, False),
    "dark": (dark, False),
    "painted": (paint, False),
    "shrunk": (unchanged, True),
    "far": (fog, True),
}


def write_pictures(folder: Path, shift: str, records: Sequence[Record], most: int | None = None) -> dict:
    """Returns the pictures' labels, in COCO's format."""
    (look, shrunk), rng = SHIFTS[shift], np.random.default_rng(0)
    step = PHOTOS_IN_A_SCENE if shrunk else 1
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for number, first in enumerate(range(0, len(records), step)[:most]):
        group = records[first : first + step]
        scene, boxes = in_a_row(group, rng) if shrunk else (decode(group[0].image), group[0].boxes)
        cv2.imwrite(str(folder / f"{number}.jpg"), look(scene, rng).clip(0, 255).astype(np.uint8))
        images.append({"id": number, "file_name": f"{number}.jpg", "width": scene.shape[1], "height": scene.shape[0]})
        labels, kinds = (np.concatenate([getattr(record, key) for record in group]) for key in ("labels", "kinds"))
        annotations += [
            {
                "image_id": number,
                "category_id": label,
                "bbox": [x, y, x2 - x, y2 - y],
                "iscrowd": int(kind != Kind.OBJECT),
            }
            for (x, y, x2, y2), label, kind in zip(boxes.tolist(), labels.tolist(), kinds, strict=True)
        ]
    return {
        "images": images,
        "annotations": [{"id": number, **annotation} for number, annotation in enumerate(annotations, 1)],
        "categories": [{"id": label, "name": name} for label, name in enumerate(CLASSES)],
    }


def main(out: Path) -> None:
    tested = load_set({"path": "voc/ImageSets/Main/val.txt"}, "test", ClassList(CLASSES)).records
    unlabelled = load_set({"path": "coco/instances.json"}, "train", ClassList(CLASSES)).records
    for shift in SHIFTS:
        labels = write_pictures(out / shift / "images", shift, tested)
        (out / shift / "instances.json").write_text(json.dumps(labels))
        write_pictures(out / f"{shift}-unlabelled", shift, unlabelled, UNLABELLED_PICTURES)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
