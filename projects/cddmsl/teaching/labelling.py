"""Pseudo-labels for image files, from a checkpoint as the teacher."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from mmengine import dist

from cddmsl.common.cache import CacheEntry, file_stamp
from cddmsl.common.precision import autocast
from cddmsl.common.progress import track
from cddmsl.common.tensors import fingerprint
from cddmsl.datasets.images import decode
from cddmsl.datasets.records import Kind, Record
from cddmsl.models.inference import Teacher
from cddmsl.models.tiles import Tiles
from cddmsl.prediction.predictor import Predictor
from cddmsl.teaching.settings import LOWEST_SCORE

_GATHERED_TOGETHER = 64  # Images. One long wait for the slowest process could pass the group's time limit.


class PseudoLabels(msgspec.Struct):
    """The teacher's detections in one image. `size` is (width, height), and boxes are in those pixels."""

    size: tuple[int, int]
    boxes: list[list[float]]
    scores: list[float]
    labels: list[int]

    def record(self, image: Path, student_labels: Sequence[int | None], score_threshold: float) -> Record:
        """`student_labels` has the student's label for each of the teacher's.

        Weaker detections become background. Sparing their regions would also spare the objects' parts, which hurts.
        """
        boxes = np.reshape(self.boxes, (-1, 4))
        labels = np.array([-1 if label is None else label for label in student_labels])[self.labels]
        kept = (np.array(self.scores) >= score_threshold) & (labels >= 0) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
        return Record(image, self.size, boxes[kept], labels[kept], np.full(kept.sum(), Kind.OBJECT, np.uint8))


class Labeller:
    """Each image's pseudo-labels are cached by the teacher's weights, so a resumed or a second run pays nothing."""

    def __init__(self, checkpoint: Path, tiles: Tiles, precision: str) -> None:
        self.predictor = Predictor(checkpoint, precision=precision)
        model = self.predictor.model
        self._teacher = Teacher(model.detector, LOWEST_SCORE, True, tiles, model.data_preprocessor)
        self._identity = (fingerprint(model), model.classes, tiles, model.compute_type, self.predictor.test_settings)

    def label(self, image: Path, exif: bool) -> PseudoLabels:
        entry = CacheEntry("teachers", self._identity, image.resolve(), file_stamp(image), exif)
        if cached := entry.load(PseudoLabels):
            return cached
        pixels, model = decode(image, exif), self.predictor.model
        inputs, samples = model.data_preprocessor(self.predictor.batch(pixels)).values()
        with autocast(model.precision, model.device):
            (found,) = self._teacher(inputs, samples)
        boxes = found.bboxes / found.bboxes.new_tensor(samples[0].scale_factor).repeat(2)
        labels = PseudoLabels(pixels.shape[1::-1], boxes.tolist(), found.scores.tolist(), found.labels.tolist())
        entry.store(labels)
        return labels

    def label_all(self, images: Sequence[Path], exif: bool) -> list[PseudoLabels]:
        """The processes share the work, and each gets the whole result."""
        rank, processes = dist.get_dist_info()
        gathered: dict[int, PseudoLabels] = {}
        own: dict[int, PseudoLabels] = {}
        for number, image in enumerate(track(images, "Labelling"), 1):
            if number % processes == rank:
                own[number] = self.label(image, exif)
            if number % _GATHERED_TOGETHER == 0 or number == len(images):
                for part in dist.all_gather_object(own):
                    gathered |= part
                own = {}
        return [gathered[number] for number in sorted(gathered)]
