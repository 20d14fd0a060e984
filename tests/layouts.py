"""Write the same pictures and boxes in each format's own layout. Each writer returns the path that names the set."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

CITYSCAPES_IDS = {"person": 24, "rider": 25, "car": 26, "truck": 27, "bus": 28, "caravan": 29, "trailer": 30}
CITYSCAPES_IDS |= {"train": 31, "motorcycle": 32, "bicycle": 33}
BETAS = (0.005, 0.01, 0.02)


class Box(NamedTuple):
    """Continuous pixels. `kind` is "object", "difficult" (VOC only) or "crowd" (not VOC or YOLO)."""

    name: str
    x1: float
    y1: float
    x2: float
    y2: float
    kind: str = "object"


@dataclass
class Picture:
    stem: str
    pixels: np.ndarray
    boxes: list = field(default_factory=list)
    timeofday: str = "daytime"

    @property
    def size(self):
        return self.pixels.shape[1], self.pixels.shape[0]


def pictures(count=4, classes=("person", "car"), size=(96, 64), seed=0):
    """Noise with two coloured rectangles each. Another seed gives other stems and other content."""
    random = np.random.default_rng(seed)
    width, height = size
    made = []
    for number in range(count):
        picture = Picture(f"town_{seed:06d}_{number:06d}", random.integers(0, 96, (height, width, 3), np.uint8))
        for half in range(2):
            label = (2 * number + half) % len(classes)
            x1, y1 = half * width // 2 + int(random.integers(1, width // 8)), int(random.integers(1, height // 4))
            x2, y2 = x1 + width // 3, y1 + height // 2
            picture.pixels[y1:y2, x1:x2] = np.random.default_rng(label).integers(100, 256, 3)
            picture.boxes.append(Box(classes[label], x1, y1, x2, y2))
        made.append(picture)
    return made


def write(path, content):
    """Text, JSON (a list or dict) or pixels."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        path.write_bytes(cv2.imencode(path.suffix.lower(), content)[1].tobytes())
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def _names(pictures, classes):
    return list(classes or sorted({box.name for picture in pictures for box in picture.boxes}))


def write_folder(root, pictures, suffix=".jpg"):
    for picture in pictures:
        write(root / f"{picture.stem}{suffix}", picture.pixels)
    return root


def write_coco(root, pictures, split="train", classes=None):
    names = _names(pictures, classes)
    write_folder(root / split, pictures)
    images = [
        {"id": number, "file_name": f"{picture.stem}.jpg", "width": picture.size[0], "height": picture.size[1]}
        for number, picture in enumerate(pictures, 1)
    ]
    boxes = [(number, box) for number, picture in enumerate(pictures, 1) for box in picture.boxes]
    annotations = [
        {
            "id": identifier,
            "image_id": number,
            "category_id": names.index(box.name) + 1,
            "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1],
            "area": (box.x2 - box.x1) * (box.y2 - box.y1),
            "iscrowd": int(box.kind == "crowd"),
        }
        for identifier, (number, box) in enumerate(boxes, 1)
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return write(root / "annotations" / f"instances_{split}.json", content)


def write_voc(root, pictures, split="train"):
    write_folder(root / "JPEGImages", pictures)
    for picture in pictures:
        objects = "".join(
            f"  <object>\n    <name>{box.name}</name>\n    <difficult>{int(box.kind == 'difficult')}</difficult>\n"
            f"    <bndbox><xmin>{box.x1 + 1}</xmin><ymin>{box.y1 + 1}</ymin>"
            f"<xmax>{box.x2}</xmax><ymax>{box.y2}</ymax></bndbox>\n  </object>\n"
            for box in picture.boxes
        )
        size = f"  <size><width>{picture.size[0]}</width><height>{picture.size[1]}</height></size>\n"
        write(root / "Annotations" / f"{picture.stem}.xml", f"<annotation>\n{size}{objects}</annotation>\n")
    return write(root / "ImageSets/Main" / f"{split}.txt", "".join(f"{picture.stem}\n" for picture in pictures))


def write_yolo(root, pictures, split="train", classes=None):
    """A second split joins the same data.yaml; give both the same `classes`."""
    names = _names(pictures, classes)
    write_folder(root / "images" / split, pictures)
    for picture in pictures:
        width, height = picture.size
        lines = [
            f"{names.index(box.name)} {(box.x1 + box.x2) / 2 / width} {(box.y1 + box.y2) / 2 / height} "
            f"{(box.x2 - box.x1) / width} {(box.y2 - box.y1) / height}\n"
            for box in picture.boxes
        ]
        write(root / "labels" / split / f"{picture.stem}.txt", "".join(lines))
    splits = "".join(f"{folder.name}: images/{folder.name}\n" for folder in sorted((root / "images").iterdir()))
    return write(root / "data.yaml", f"{splits}names: {json.dumps(names)}\n")


def instance_map(picture):
    """Boxes need whole coordinates inside the picture, and corners of their own."""
    ids = np.full(picture.pixels.shape[:2], 7, np.uint16)
    painted = [
        (CITYSCAPES_IDS[box.name] * 1000 + number if box.kind != "crowd" else CITYSCAPES_IDS[box.name], *box[1:5])
        for number, box in enumerate(picture.boxes)
    ]
    for instance, x1, y1, x2, y2 in painted:
        ids[y1 : y2 + 1, x1 : x2 + 1] = instance
    for instance, x1, y1, x2, y2 in painted:  # A covered object keeps its extent.
        ids[y1, x1] = ids[y2, x2] = instance
    return ids


def write_cityscapes(root, pictures, split="train"):
    for picture in pictures:
        write(root / "leftImg8bit" / split / "town" / f"{picture.stem}_leftImg8bit.png", picture.pixels)
        write(root / "gtFine" / split / "town" / f"{picture.stem}_gtFine_instanceIds.png", instance_map(picture))
    return root / "leftImg8bit" / split


def write_foggy(root, pictures, split="train", betas=BETAS):
    """Images only: the labels are those of `write_cityscapes` in the same root."""
    for picture in pictures:
        for beta in betas:
            foggy = (picture.pixels * (1 - 25 * beta) + 220 * 25 * beta).astype(np.uint8)
            name = f"{picture.stem}_leftImg8bit_foggy_beta_{beta}.png"
            write(root / "leftImg8bit_foggy" / split / "town" / name, foggy)
    return root / "leftImg8bit_foggy" / split


def write_bdd(root, pictures, split="val", release="2020"):
    """`release` is "2020", "2018" or "per-image"."""
    write_folder(root / "images/100k" / split, pictures)
    names = {"person": "pedestrian"} if release == "2020" else {"bicycle": "bike", "motorcycle": "motor"}
    frames = []
    for picture in pictures:
        labels = [
            {
                "category": names.get(box.name, box.name),
                "attributes": {"occluded": False, "crowd": box.kind == "crowd"},
                "box2d": {"x1": box.x1, "y1": box.y1, "x2": box.x2, "y2": box.y2},
            }
            for box in picture.boxes
        ]
        attributes = {"weather": "clear", "timeofday": picture.timeofday}
        frames.append({"name": f"{picture.stem}.jpg", "attributes": attributes, "labels": labels})
        if release == "per-image":
            content = {"name": picture.stem, "frames": [{"objects": labels}], "attributes": attributes}
            write(root / "labels/100k" / split / f"{picture.stem}.json", content)
    if release == "per-image":
        return root / "labels/100k" / split
    name = f"det_20/det_{split}.json" if release == "2020" else f"bdd100k_labels_images_{split}.json"
    return write(root / "labels" / name, frames)


WRITERS = {"coco": write_coco, "voc": write_voc, "yolo": write_yolo, "cityscapes": write_cityscapes, "bdd": write_bdd}
