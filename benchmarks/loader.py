"""Training pairs a second on one core, at the paper's sizes, with the pictures of a folder as content.

Usage: python benchmarks/loader.py FOLDER
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine import Config
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

from cddmsl.datasets.images import decode, list_images
from cddmsl.datasets.sampler import Draw

PAIRS = Path(__file__).parents[1] / "configs/_base_/datasets/pairs_800.py"
PICTURES, DRAWS = 6, 30


def write_set(folder: Path, pictures: list[np.ndarray], size: tuple[int, int], suffix: str) -> Path:
    """A COCO set with twins. A little noise makes the files as large as a camera's."""
    images, boxes = [], []
    for number, picture in enumerate(pictures):
        pixels = cv2.resize(picture, size)
        pixels = cv2.add(pixels, np.random.default_rng(number).integers(3, size=pixels.shape, dtype=np.uint8))
        for part in ("images", "twins"):
            (folder / part).mkdir(parents=True, exist_ok=True)
            settings = [cv2.IMWRITE_PNG_COMPRESSION, 6] if suffix == ".png" else []  # libpng's usual level and filters.
            cv2.imwrite(str(folder / part / f"{number}{suffix}"), pixels, settings)
        images.append(dict(id=number, file_name=f"{number}{suffix}", width=size[0], height=size[1]))
        boxes.append(dict(id=number, image_id=number, category_id=1, bbox=[10, 10, 100, 100]))
    labels = folder / "instances.json"
    labels.write_text(json.dumps(dict(images=images, annotations=boxes, categories=[dict(id=1, name="car")])))
    return labels


def main(source: Path, scratch: Path) -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    MMLogger.get_instance("benchmark", log_level="ERROR")
    init_default_scope("mmdet")
    pictures = [decode(path) for path in list_images(source)[:PICTURES]]
    for size, suffix in (((2048, 1024), ".png"), ((500, 375), ".jpg")):
        labels = write_set(scratch / suffix[1:], pictures, size, suffix)
        for kind in (None, "FolderTwins", "StyledTwins"):
            twins = dict(other=kind and dict(type=kind, path=str(labels.with_name("twins"))))
            own = dict(labelled=dict(own=dict(path=str(labels))), twins=twins, classes=["car"])
            dataset = DATASETS.build({**Config.fromfile(PAIRS).train_dataloader.dataset, **own})
            start = time.process_time()
            for step in range(DRAWS):
                dataset[Draw(step % len(dataset), step, seed=0)]
            rate = DRAWS / (time.process_time() - start)
            print(f"{size[0]}x{size[1]} {suffix}, {kind or 'no twins'}: {rate:.1f} a second", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
