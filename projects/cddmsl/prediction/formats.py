"""The label files: `detections.json`, COCO and YOLO. Each is written as the pictures come."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import yaml

from cddmsl.prediction.folder import OutputFolder
from cddmsl.prediction.results import Detections, Frame

IMAGES = Path("images")


class Labels(ABC):
    """The files take their places when `stack` closes, after `finish`."""

    file: Path  # The one that a user opens.
    index: Path  # The one that lists the pictures.
    is_data_set = True  # Then the undrawn pictures lie in `IMAGES`.

    def __init__(self, folder: OutputFolder, classes: Sequence[str], stack: ExitStack) -> None:
        self.folder, self.classes, self.count = folder, list(classes), 0
        self.text = stack.enter_context(stack.enter_context(folder.writing(self.index)).open("w", encoding="utf-8"))

    @classmethod
    def beside(cls, image: Path) -> list[Path]:
        """The files that `add` writes for the picture at `IMAGES / image`."""
        return []

    @abstractmethod
    def add(self, frame: Frame, found: Detections, image: Path) -> None:
        """`image` is the picture's name below `IMAGES`."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the files, after at least one picture."""

    def _objects(self, frame: Frame, found: Detections) -> Iterator[tuple[int, float, float, float, float, float]]:
        """`label, score, x, y, width, height`, inside the picture. Label tools refuse boxes without area."""
        boxes = np.reshape(found.boxes, (-1, 4)).clip(0, frame.pixels.shape[1::-1] * 2).round(2).tolist()
        for (x1, y1, x2, y2), score, name in zip(boxes, found.scores, found.labels, strict=True):
            if x2 > x1 and y2 > y1:
                yield self.classes.index(name), score, x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)


class DetectionsJson(Labels):
    file = index = Path("detections.json")
    is_data_set = False

    def add(self, frame: Frame, found: Detections, image: Path) -> None:
        moment = {} if frame.number is None else {"frame": frame.number, "seconds": frame.seconds}
        entry = json.dumps({"image": str(frame.path), **moment, **found._asdict()})
        self.text.write((",\n" if self.count else "[") + entry)
        self.count += 1

    def finish(self) -> None:
        self.text.write("]\n")


class Coco(Labels):
    """All ids count from 1: pycocotools takes the annotation id 0 for no match."""

    file = index = Path("instances.json")

    def __init__(self, folder: OutputFolder, classes: Sequence[str], stack: ExitStack) -> None:
        super().__init__(folder, classes, stack)
        self._annotations, self._boxes = stack.enter_context(TemporaryFile("w+", dir=folder.path)), 0  # noqa: SIM115
        categories = json.dumps([{"id": number, "name": name} for number, name in enumerate(classes, 1)])
        self.text.write(f'{{"info": {{}}, "categories": {categories},\n"images": [')

    def add(self, frame: Frame, found: Detections, image: Path) -> None:
        self.count += 1
        height, width = frame.pixels.shape[:2]
        entry = {"id": self.count, "file_name": image.as_posix(), "width": width, "height": height}
        self.text.write((",\n" if self.count > 1 else "") + json.dumps(entry))
        for label, score, *box in self._objects(frame, found):
            self._boxes += 1
            ids = {"id": self._boxes, "image_id": self.count, "category_id": label + 1}
            annotation = {**ids, "bbox": box, "area": round(box[2] * box[3], 4), "iscrowd": 0, "score": score}
            self._annotations.write((",\n" if self._boxes > 1 else "") + json.dumps(annotation))

    def finish(self) -> None:
        self.text.write('],\n"annotations": [')
        self._annotations.seek(0)
        shutil.copyfileobj(self._annotations, self.text)
        self.text.write("]}\n")


class Yolo(Labels):
    """`data.yaml` names a list and not the folder, which may still hold an earlier run's pictures and labels."""

    file, index = Path("data.yaml"), Path("train.txt")

    @classmethod
    def beside(cls, image: Path) -> list[Path]:
        return ["labels" / image.with_suffix(".txt")]

    def add(self, frame: Frame, found: Detections, image: Path) -> None:
        height, width = frame.pixels.shape[:2]
        lines = [
            f"{label} {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} {h / height:.6f}\n"
            for label, _, x, y, w, h in self._objects(frame, found)
        ]
        with self.folder.writing(*self.beside(image)) as partial:
            partial.write_text("".join(lines))
        self.text.write(f"./{(IMAGES / image).as_posix()}\n")

    def finish(self) -> None:
        description = {"train": str(self.index), "names": dict(enumerate(self.classes))}
        with self.folder.writing(self.file) as partial:
            partial.write_text(yaml.safe_dump(description, allow_unicode=True, sort_keys=False), encoding="utf-8")


FORMATS: dict[str, type[Labels]] = {"json": DetectionsJson, "coco": Coco, "yolo": Yolo}
