"""Time and memory of reading annotations, on generated data. Linux only; needs about 2 GB of temporary disk.

    python benchmarks/reading.py [cache] [scaling] [bdd] [limits]

Each read runs in a fresh process. Times leave out Python's start. Images are hard links to one file, since only their
headers are read.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

BOXES_AN_IMAGE = 18  # As in Cityscapes and BDD100k.
MEMORY_CAP = 1 << 30


def read_here(path: str) -> None:
    from cddmsl.common.errors import InputError
    from cddmsl.datasets.sets import load_set

    # The cap covers all private memory. A mapped label file is the system's to evict, and is not counted.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    before, wall, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
    try:
        records = load_set({"path": path}, "train").records
        outcome = f"{len(records):,} images, {sum(len(record.labels) for record in records):,} boxes"
    except InputError as error:
        outcome = f"refused: {error.args[0].split(': ', 1)[1][:60]}"
    costs = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "MB": peak_megabytes() - before}
    print(json.dumps(costs | {"outcome": outcome}))


def peak_megabytes() -> float:
    """Resident memory, pages of mapped files included."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def read(title: str, path: Path, cache: Path) -> dict:
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    costs = json.loads(subprocess.check_output([sys.executable, __file__, "--read", path], env=environment))
    print(f"{title:28} {costs['wall']:7.2f} s {costs['cpu']:7.2f} s CPU {costs['MB']:6.0f} MB  {costs['outcome']}")
    return costs


def link_all(pixels: np.ndarray, paths: list[Path]) -> None:
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number % 10_000:  # File systems limit the links to one file.
            path.hardlink_to(paths[number - number % 10_000])
        else:
            cv2.imwrite(str(path), pixels)


def cityscapes(root: Path, count: int) -> Path:
    ids = np.full((1024, 2048), 7, np.uint16)
    for number in range(BOXES_AN_IMAGE):
        cv2.circle(ids, (100 + 105 * number, 300 + 25 * number), 70, 26000 + number, -1)
    frames = [f"train/town/town_000000_{number:06d}" for number in range(count)]
    link_all(np.zeros((1024, 2048, 3), np.uint8), [root / f"leftImg8bit/{f}_leftImg8bit.png" for f in frames])
    link_all(ids, [root / f"gtFine/{frame}_gtFine_instanceIds.png" for frame in frames])
    return root / "leftImg8bit/train"


def photos(folder: Path, count: int) -> list[str]:
    stems = [f"{number:08d}" for number in range(count)]
    link_all(np.zeros((720, 1280, 3), np.uint8), [folder / f"{stem}.jpg" for stem in stems])
    return stems


def bdd(root: Path, count: int) -> Path:
    """Like the 2018 release: indented, with lanes, about 20 kB a frame."""
    attributes = {"occluded": False, "truncated": False, "trafficLightColor": "none"}
    box = {"x1": 819.464053, "y1": 280.082505, "x2": 889.23726, "y2": 312.742305}
    car = {"category": "car", "attributes": attributes, "manualShape": True, "box2d": box, "id": 1}
    lane = {"category": "lane", "poly2d": [{"vertices": [[503.674413, 373.137193]] * 8, "types": "L" * 8}], "id": 2}
    labels = json.dumps([car] * BOXES_AN_IMAGE + [lane] * 13, indent=4)
    path = root / "labels/bdd100k_labels_images_train.json"
    path.parent.mkdir(parents=True)
    with path.open("w") as file:
        for number, stem in enumerate(photos(root / "images/100k/train", count)):
            file.write(f'{"," if number else "["}{{"name": "{stem}.jpg", "labels": {labels}}}'.ljust(20_100))
        file.write("]")
    return path


def coco(root: Path, count: int) -> Path:
    images = [{"id": n, "file_name": f"{stem}.jpg"} for n, stem in enumerate(photos(root / "images", count))]
    boxes = [{"image_id": n, "category_id": 1, "bbox": [1, 2, 30, 40]} for n in range(count)] * BOXES_AN_IMAGE
    path = root / "instances.json"
    path.write_text(json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}))
    return path


def voc(root: Path, count: int) -> Path:
    box = "<object><name>car</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object>"
    (root / "Annotations").mkdir(parents=True)
    for stem in photos(root / "JPEGImages", count):
        (root / f"Annotations/{stem}.xml").write_text(f"<annotation>{box * BOXES_AN_IMAGE}</annotation>")
    return root


def yolo(root: Path, count: int) -> Path:
    (root / "labels").mkdir(parents=True)
    for stem in photos(root / "images", count):
        (root / f"labels/{stem}.txt").write_text("0 0.5 0.5 0.1 0.1\n" * BOXES_AN_IMAGE)
    (root / "data.yaml").write_text("train: images\nnames: [car]\n")
    return root / "data.yaml"


def measure_cache(scratch: Path) -> None:
    path = cityscapes(scratch / "cityscapes", 2975)
    first, second = (read(f"Cityscapes, {start} start", path, scratch) for start in ("first", "second"))
    print(f"  the second start takes 1/{first['cpu'] / second['cpu']:.0f} of the CPU time")


def measure_scaling(scratch: Path) -> None:
    for write, count in ((coco, 1000), (voc, 1000), (yolo, 1000), (bdd, 1000), (cityscapes, 50)):
        name = write.__name__
        small, large = (read(f"{name}, {n:,}", write(scratch / f"{name}{n}", n), scratch) for n in (count, 10 * count))
        print(f"  ten times the data: {large['cpu'] / small['cpu']:.1f}x time, {large['MB'] / small['MB']:.1f}x memory")


def measure_bdd(scratch: Path) -> None:
    path = bdd(scratch / "bdd100k", 69_863)
    for start in ("first", "second"):
        read(f"BDD100k {path.stat().st_size / 1e9:.2f} GB, {start}", path, scratch)


def measure_limits(scratch: Path) -> None:
    path = voc(scratch / "entities", 1)
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))
    document = f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{entities}]><annotation>&e11;</annotation>'
    next(path.glob("Annotations/*")).write_text(document)
    read("XML entities", path, scratch)
    for write, head in ((coco, '{"images": [], "info": '), (bdd, ""), (yolo, "names: ")):
        path = write(scratch / write.__name__, 1)
        path.write_text(head + "[" * 500_000 + "]" * 500_000)
        read(f"nesting, {write.__name__}", path, scratch)
    (scratch / "huge").mkdir()
    cv2.imwrite(str(scratch / "huge/scan.png"), np.zeros((20_000, 20_000), np.uint8))
    read("400 megapixels", scratch / "huge", scratch)


if __name__ == "__main__":
    parts = {"cache": measure_cache, "scaling": measure_scaling, "bdd": measure_bdd, "limits": measure_limits}
    if sys.argv[1:2] == ["--read"]:
        read_here(sys.argv[2])
    elif not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    else:
        for part in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as folder:
                parts[part](Path(folder))
