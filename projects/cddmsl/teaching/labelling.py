"""The teacher of CDDMSL+: a checkpoint that labels unlabelled images, with a closer look than a step takes."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from mmengine import dist
from mmengine.logging import print_log
from rich.progress import track

from cddmsl.common.paths import cache_folder, written_whole
from cddmsl.common.tensors import fingerprint
from cddmsl.common.terminal import is_watched
from cddmsl.datasets.formats.files import stamp
from cddmsl.datasets.images import decode
from cddmsl.datasets.records import Kind, Record
from cddmsl.models.tiles import Tiles

FAINTEST = 0.05  # Every detection from this score is cached, so that other thresholds need no new pass.
_LOG_SECONDS = 60
_GATHERED_TOGETHER = 64  # Images. One long wait for the slowest process could pass the group's time limit.


class Seen(msgspec.Struct):
    """The teacher's detections in one image. `size` is (width, height), and boxes are in those pixels."""

    size: tuple[int, int]
    boxes: list[list[float]]
    scores: list[float]
    names: list[str]


class Teacher:
    """Each image's detections are cached by the teacher's weights, so a resumed or a second run pays nothing."""

    def __init__(self, checkpoint: Path, tiles: Mapping, precision: str) -> None:
        from cddmsl.prediction.predictor import Predictor  # It imports every registered module, and so this one.

        self.predictor = Predictor(checkpoint, FAINTEST, precision)
        model = self.predictor.model
        model.tiles = Tiles(**tiles)
        model.tiles.mirror &= model.mirror
        self._identity: tuple = (
            fingerprint(model),
            model.classes,
            model.tiles,
            model.compute_type,
            self.predictor.view,
        )
        self._identity += (model.one_class,)

    def look(self, image: Path, exif: bool) -> Seen:
        key = (self._identity, str(image.resolve()), stamp(str(image)), exif)
        cached = cache_folder() / "teachers" / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(cached.read_bytes(), type=Seen)
        pixels = decode(image, exif)
        found = self.predictor(pixels)
        columns = (found.boxes, found.scores, found.labels)
        seen = Seen((pixels.shape[1], pixels.shape[0]), *(np.asarray(column).tolist() for column in columns))
        with suppress(OSError), written_whole(cached) as partial:  # The cache is optional.
            partial.write_bytes(msgspec.json.encode(seen))
        return seen


def as_record(image: Path, seen: Seen, label_of: Mapping[str, int | None], score_thr: float) -> Record:
    """Weaker detections become background. Sparing their regions would also spare the objects' parts, which hurts."""
    boxes, scores = np.reshape(seen.boxes, (-1, 4)), np.array(seen.scores)
    labels = np.array([-1 if (label := label_of[name]) is None else label for name in seen.names], np.int64)
    kept = (scores >= score_thr) & (labels >= 0) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
    return Record(image, seen.size, boxes[kept], labels[kept], np.full(kept.sum(), Kind.OBJECT, np.uint8))


def look_at_all(teacher: Teacher, images: Sequence[Path], exif: bool) -> list[Seen]:
    """The processes share the work, and each gets the whole result."""
    rank, processes = dist.get_dist_info()
    seen: dict[int, Seen] = {}
    own: dict[int, Seen] = {}
    logged = time.monotonic()
    for number, image in enumerate(track(images, "Labelling  ", auto_refresh=False, disable=not is_watched()), 1):
        if number % processes == rank:
            own[number] = teacher.look(image, exif)
        if number % _GATHERED_TOGETHER == 0 or number == len(images):
            for part in dist.all_gather_object(own):
                seen |= part
            own = {}
        if time.monotonic() - logged > _LOG_SECONDS and not is_watched():
            print_log(f"Labelled {number:,} of {len(images):,}.", "current")
            logged = time.monotonic()
    return [seen[number] for number in sorted(seen)]
