"""The formats with one file for all pictures: `detections.json` and COCO."""

import filecmp
import json
import pickle
import re
import shutil
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from cddmsl.common.errors import InputError
from cddmsl.prediction.labels import HISTORY, Labels, digest, label_rows, new_ids
from cddmsl.prediction.results import Detections, Frame


class _JsonLabels(Labels):
    """New labels wait in a temporary file, so that a long video takes no more memory than a short one."""

    _offsets: dict[str, int] | None = None

    def _keep(self, image: str, labels: object) -> None:
        if not self._offsets:
            self._waiting, self._offsets = TemporaryFile(dir=self.folder.path), {}  # noqa: SIM115
        self._offsets[image] = self._waiting.tell()
        pickle.dump(labels, self._waiting)

    def _kept(self, offset: int) -> Any:
        self._waiting.seek(offset)
        return pickle.load(self._waiting)

    def finish(self) -> None:
        assert self._offsets
        with self._waiting, self.folder.writing(self.file, replace=True) as partial, partial.open("w") as text:
            self._read()
            text.writelines(
                self._text({image: at for image, at in self._offsets.items() if not self.is_corrected(image)})
            )

    @abstractmethod
    def _text(self, new: dict[str, int]) -> Iterable[str]:
        """The whole file. `new` has the offset of each picture's labels, which replace its earlier ones."""


def _json_list(items: Iterable[Any]) -> Iterator[str]:
    yield "["
    yield from (",\n" * bool(number) + json.dumps(item) for number, item in enumerate(items))
    yield "]"


class DetectionsJson(_JsonLabels):
    """Entries are recognised by their digests, because two batches can have the same relative paths."""

    file = Path("detections.json")
    is_data_set = False

    def _parse(self) -> None:
        entries = [{**entry} for entry in json.loads(self.path.read_bytes())] if self.path.exists() else []
        if not self.predicted:  # Without a history, an entry is known by its path, and may hold corrections.
            is_unchanged = HISTORY not in self.folder.written and not self.folder.is_foreign(self.file)
            self.predicted |= {self._by_path(entry): digest(entry) if is_unchanged else "" for entry in entries}
        owners = defaultdict(list)
        for image, mark in self.predicted.items():
            owners[mark].append(image)
        self._entries: dict[str, dict] = {}  # By picture, or by position if the user changed the entry.
        for position, entry in enumerate(entries):
            images = owners[digest(entry)]
            self._entries[images.pop(0) if images else f"/{position}"] = entry

    def _by_path(self, entry: dict) -> str:
        return f"/{entry.get('image')}#{entry.get('frame')}"

    def _present_digest(self, image: str) -> str | None:
        return self.predicted.get(image) if image in self._entries else None

    def add(self, frame: Frame, found: Detections, image: str) -> None:
        moment = {} if frame.number is None else {"frame": frame.number, "seconds": frame.seconds}
        entry = {"image": str(frame.path), **moment, **found.to_dict()}
        for by_picture in (self.predicted, self._entries):
            if self._by_path(entry) in by_picture:
                by_picture[image] = by_picture.pop(self._by_path(entry))
        self._keep(image, entry)

    def _text(self, new: dict[str, int]) -> Iterable[str]:
        return chain(_json_list(self._merged(new)), "\n")

    def _merged(self, new: dict[str, int]) -> Iterator[dict]:
        """A video's frames stay together and in order, whichever job took them."""
        by_file = defaultdict(list)
        for image in self._entries | new:
            by_file[re.sub(r"(?i)(?<=\.mp4)/\d+\.jpg$", "", image)].append(image)
        for image in chain.from_iterable(map(sorted, by_file.values())):
            entry = self._kept(new[image]) if image in new else self._entries[image]
            if image in new:
                self.predicted[image] = digest(entry)
            yield entry


class Coco(_JsonLabels):
    """Earlier ids and unknown keys stay. CVAT needs `licenses` and `segmentation`, even if they are empty.

    Ids count from 1, because pycocotools takes the annotation id 0 for no match.
    """

    file = Path("instances.json")
    _link = Path("annotations/instances_default.json")  # The only place where CVAT and Datumaro look.

    def _parse(self) -> None:
        content = json.loads(self.path.read_bytes()) if self.path.exists() else {}
        self._content = {"info": {}, "licenses": [], "categories": [], "images": [], "annotations": [], **content}
        self._images = {entry["file_name"]: entry for entry in self._content["images"]}
        self.names = {entry["id"]: entry["name"] for entry in self._content["categories"]}
        self._annotations = defaultdict(list)
        for annotation in self._content.pop("annotations"):
            self._annotations[annotation["image_id"]].append(annotation)
        link = self.folder.path / self._link
        is_users = not link.is_symlink() and self.folder.is_foreign(self._link)
        if is_users and not (self.path.exists() and filecmp.cmp(link, self.path, shallow=False)):
            raise InputError(
                f"{link} differs from {self.path}. If it holds your corrections, move it to {self.path}. "
                "Otherwise delete it, or choose another --out."
            )

    def _digest(self, annotations: list[dict]) -> str:
        """A renamed class is a correction, and a renumbered picture is none."""
        no_ids = {"id": None, "image_id": None}
        return digest(
            [each | no_ids | {"category_id": self.names.get(each.get("category_id"))} for each in annotations]
        )

    def _present_digest(self, image: str) -> str | None:
        entry = self._images.get(image)
        return entry and self._digest(self._annotations.get(entry.get("id"), []))

    def add(self, frame: Frame, found: Detections, image: str) -> None:
        height, width = frame.pixels.shape[:2]
        self._keep(image, ({"width": width, "height": height}, list(label_rows(frame, found))))

    def finish(self) -> None:
        super().finish()
        with self.folder.writing(self._link, replace=True) as partial:
            try:
                partial.symlink_to(".." / self.file)  # So a correction shows under both names.
            except OSError:  # Windows and FAT disks may allow no links.
                shutil.copyfile(self.path, partial)

    def _text(self, new: dict[str, int]) -> Iterable[str]:
        self._content["categories"] += [{"id": number, "name": name} for number, name in self._add_classes(1).items()]
        yield '{"annotations": '
        yield from _json_list(self._merged(new))
        yield f",{json.dumps(self._content, indent=1).removeprefix('{')}\n"  # The images are complete only now.

    def _merged(self, new: dict[str, int]) -> Iterator[dict]:
        for image in new.keys() & self._images.keys():
            self._annotations.pop(self._images[image]["id"], None)
        earlier, images = list(chain(*self._annotations.values())), self._content["images"]
        yield from earlier
        ids, image_ids = (new_ids(entry.get("id") for entry in entries) for entries in (earlier, images))
        for image, offset in new.items():
            size, rows = self._kept(offset)
            if not (listed := self._images.get(image)):
                images.append(listed := {"id": next(image_ids), "file_name": image})
            listed |= size
            annotations: list[dict] = [
                {"id": next(ids), "image_id": listed["id"], "category_id": self.numbers[name], "bbox": box}
                | {"area": round(box[2] * box[3], 4), "segmentation": [], "iscrowd": 0, "score": score}
                for name, score, *box in rows
            ]
            self.predicted[image] = self._digest(annotations)
            yield from annotations
