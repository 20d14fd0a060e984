"""The formats with one file for all pictures: `detections.json` and COCO."""

import filecmp
import json
import shutil
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain, count, groupby, starmap
from pathlib import Path
from posixpath import dirname
from tempfile import TemporaryFile
from typing import IO, Any

from cddmsl.common.errors import InputError
from cddmsl.prediction.folder import OutputFolder
from cddmsl.prediction.labels import Labels, digest, label_rows
from cddmsl.prediction.results import Detections, Frame


class _JsonLabels(Labels):
    """New labels wait in a temporary file, so that a long video takes no more memory than a short one."""

    _waiting: IO[str] | None = None

    def __init__(self, folder: OutputFolder, classes: Sequence[str]) -> None:
        super().__init__(folder, classes)
        self._added: list[str] = []
        self._read()

    def _read(self) -> None:
        try:
            self._take(json.loads(self.path.read_bytes()) if self.path.exists() else None)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{self.path} cannot be added to, because it is no longer in its format ({type(error).__name__}: "
                f"{error}). Correct it, or choose another --out."
            ) from None

    def add(self, frame: Frame, found: Detections, image: str) -> None:
        self._waiting = self._waiting or TemporaryFile("w+", dir=self.folder.path)  # noqa: SIM115
        print(json.dumps(self._entry(frame, found)), file=self._waiting)
        self._added.append(image)

    def finish(self) -> None:
        assert self._waiting
        with self._waiting as waiting:
            self._read()  # The user may have corrected the file while the job ran.
            wanted = {image for image in self._added if not self.is_corrected(image)}
            waiting.seek(0)
            entries = zip(self._added, map(json.loads, waiting), strict=False)
            with self.folder.writing(self.file, replace=True) as partial, partial.open("w") as text:
                text.writelines(self._merged(wanted, (pair for pair in entries if pair[0] in wanted)))

    @abstractmethod
    def _take(self, content: Any) -> None:
        """Keep the content of the present file, which is None if there is no file."""

    @abstractmethod
    def _entry(self, frame: Frame, found: Detections) -> dict:
        """What `_merged` needs of a picture."""

    @abstractmethod
    def _merged(self, images: set[str], entries: Iterable[tuple[str, dict]]) -> Iterator[str]:
        """The file's text, in which `entries` take the place of the earlier labels of `images`."""


def _json_list(items: Iterable[Any]) -> Iterator[str]:
    yield "["
    yield from (",\n" * bool(number) + json.dumps(item) for number, item in enumerate(items))
    yield "]"


class DetectionsJson(_JsonLabels):
    """Entries are recognised by their digests, because two batches can have the same relative paths."""

    file = Path("detections.json")
    is_data_set = False

    def _take(self, content: Any) -> None:
        self._earlier = [(digest({**entry}), entry) for entry in content or []]
        self._digests = {mark for mark, _ in self._earlier}

    def _present_digest(self, image: str) -> str | None:
        return mark if (mark := self.predicted.get(image)) in self._digests else None

    def _entry(self, frame: Frame, found: Detections) -> dict:
        moment = {} if frame.number is None else {"frame": frame.number, "seconds": frame.seconds}
        return {"image": str(frame.path), **moment, **found.to_dict()}

    def _merged(self, images: set[str], entries: Iterable[tuple[str, dict]]) -> Iterator[str]:
        return chain(_json_list(self._all_entries(images, entries)), "\n")

    def _all_entries(self, images: set[str], entries: Iterable[tuple[str, dict]]) -> Iterator[dict]:
        """Frames that only an earlier job took of a video stay, in their order among the new ones."""
        replaced, names = Counter(map(self.predicted.get, images)), {mark: n for n, mark in self.predicted.items()}
        frames: dict[str, list[dict]] = {dirname(image): [] for image in images}
        for mark, entry in self._earlier:
            if replaced[mark]:
                replaced[mark] -= 1
            elif "frame" in entry and mark in names and dirname(names[mark]) in frames:
                frames[dirname(names[mark])].append(entry)
            else:
                yield entry
        for folder, pairs in groupby(entries, lambda pair: dirname(pair[0])):
            new = starmap(self._noted, pairs)
            yield from merge(frames.pop(folder, []), new, key=lambda entry: entry.get("frame", 0))

    def _noted(self, image: str, entry: dict) -> dict:
        self.predicted[image] = digest(entry)
        return entry


def _new_ids(entries: list[dict]) -> Iterator[int]:
    """They count from 1: pycocotools takes the annotation id 0 for no match."""
    ids = (str(entry.get("id")).removesuffix(".0") for entry in entries)
    return count(1 + max((int(number) for number in ids if number.isdecimal()), default=0))


class Coco(_JsonLabels):
    """Earlier ids and unknown keys stay. CVAT needs `licenses` and `segmentation`, even if they are empty."""

    file = Path("instances.json")
    _link = Path("annotations/instances_default.json")  # The only place where CVAT and Datumaro look.

    def _read(self) -> None:
        super()._read()
        link = self.folder.path / self._link
        is_users = link.exists() and not link.is_symlink() and self.folder.is_foreign(self._link)
        if is_users and not (self.path.exists() and filecmp.cmp(link, self.path, shallow=False)):
            raise InputError(
                f"{link} differs from {self.path}. If it holds your corrections, move it to {self.path}. "
                "Otherwise delete it, or choose another --out."
            )

    def finish(self) -> None:
        super().finish()
        with self.folder.writing(self._link, replace=True) as partial:
            try:
                partial.symlink_to(".." / self.file)  # So a correction shows under both names.
            except OSError:  # Windows and FAT disks may allow no links.
                shutil.copyfile(self.path, partial)

    def _take(self, content: Any) -> None:
        self._other = {"info": {}, "licenses": [], "categories": [], "images": [], "annotations": [], **(content or {})}
        self._images = {entry["file_name"]: entry for entry in self._other["images"]}
        self._names = {entry["id"]: entry["name"] for entry in self._other["categories"]}
        self._annotations = defaultdict(list)
        for annotation in self._other.pop("annotations"):
            self._annotations[annotation["image_id"]].append(annotation)

    def _digest(self, annotations: list[dict]) -> str:
        """A renamed class is a correction, and a renumbered picture is none."""
        no_ids = {"id": None, "image_id": None}
        return digest(
            [each | no_ids | {"category_id": self._names.get(each.get("category_id"))} for each in annotations]
        )

    def _present_digest(self, image: str) -> str | None:
        entry = self._images.get(image)
        return entry and self._digest(self._annotations.get(entry.get("id"), []))

    def _entry(self, frame: Frame, found: Detections) -> dict:
        height, width = frame.pixels.shape[:2]
        return {"size": {"width": width, "height": height}, "rows": list(label_rows(frame, found))}

    def _merged(self, images: set[str], entries: Iterable[tuple[str, dict]]) -> Iterator[str]:
        categories = self._other["categories"]
        missing = [name for name in self.classes if name not in self._names.values()]
        categories += [
            {"id": number, "name": name} for name, number in zip(missing, _new_ids(categories), strict=False)
        ]
        self._names = {entry["id"]: entry["name"] for entry in categories}
        for image in images & self._images.keys():
            self._annotations.pop(self._images[image]["id"], None)
        earlier = list(chain(*self._annotations.values()))
        yield '{"annotations": '
        yield from _json_list(chain(earlier, self._new_annotations(entries, _new_ids(earlier))))
        for key, value in self._other.items():  # The list of images is complete only now.
            yield f",\n{json.dumps(key)}: "
            yield from _json_list(value) if key == "images" else [json.dumps(value)]
        yield "}\n"

    def _new_annotations(self, entries: Iterable[tuple[str, dict]], ids: Iterator[int]) -> Iterator[dict]:
        image_ids, categories = _new_ids(self._other["images"]), {name: key for key, name in self._names.items()}
        for image, entry in entries:
            if not (listed := self._images.get(image)):
                self._other["images"].append(listed := {"id": next(image_ids), "file_name": image})
            listed |= entry["size"]
            annotations: list[dict] = [
                {"id": next(ids), "image_id": listed["id"], "category_id": categories[name], "bbox": box}
                | {"area": round(box[2] * box[3], 4), "segmentation": [], "iscrowd": 0, "score": score}
                for name, score, *box in entry["rows"]
            ]
            self.predicted[image] = self._digest(annotations)
            yield from annotations
