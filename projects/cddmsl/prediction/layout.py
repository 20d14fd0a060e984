"""Which file each input's results go to. It needs no model, so that a mistake shows at once."""

import filecmp
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, filterfalse
from os.path import commonpath
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.common.output_folder import OutputFolder
from cddmsl.datasets.images import fold, is_common, is_image, is_video
from cddmsl.datasets.video import has_frames
from cddmsl.prediction.json_labels import Coco, DetectionsJson
from cddmsl.prediction.labels import IMAGES, History, Labels
from cddmsl.prediction.sources import find_files
from cddmsl.prediction.yolo_labels import LABELS, Yolo

FORMATS: dict[str, type[Labels]] = {"json": DetectionsJson, "coco": Coco, "yolo": Yolo}
# What would hide a file from a data set's reader, or change its name there.
_UNREADABLE = re.compile(r"^[. ]|[\\\x00-\x1f\x85\u2028\u2029\ud800-\udfff]")


class Layout:
    """Finds the inputs and names their outputs. It refuses to start if a file of the user's is in the way.

    The inputs keep their folders below the deepest one that they share.
    """

    def __init__(self, inputs: Iterable[Path], out: Path, format: str = "json", draw: bool = True) -> None:
        if format not in FORMATS:
            raise InputError(f"The format {format!r} is unknown. Choose from {', '.join(FORMATS)}.")
        self.folder, self.format, self.draw = OutputFolder(out, "predict"), FORMATS[format], draw
        self.drawn_folder = Path("drawn" if self.format.is_data_set else "")
        self.problems: list[str] = []
        places = self._find(list(inputs), out.resolve())
        root = commonpath([place.parent for place in places])
        self.files = list(places.values())
        self._clips = set(filter(has_frames, self.files))
        self._wanted = {file: self._wanted_name(place.relative_to(root), file) for place, file in places.items()}
        self._sources = {file: [_file_digest(file), str(place)] for place, file in places.items()}
        if not (self.folder.ledger.exists() or self.folder.lock.exists()):  # Otherwise another job may be writing.
            self.assign_names(History(self.folder))

    def _find(self, inputs: list[Path], out: Path) -> dict[Path, Path]:
        """The input files by their absolute paths, so that one which was given twice counts once."""
        if inside := [given for given in inputs if given.resolve().is_relative_to(out)]:
            raise InputError(
                f"{inside[0]} lies in the output folder, where it could be overwritten. Choose another --out."
            )
        places: dict[Path, Path] = {}
        for file in find_files(inputs, self.problems):
            if out not in file.resolve().parents:
                places.setdefault(file.parent.resolve() / file.name, file)
        if not places:
            raise InputError(*self.problems or [f"There is no image or video outside {out}. Choose another --out."])
        return places

    def _wanted_name(self, name: Path, file: Path) -> Path:
        """The name below `IMAGES` in a data set, and otherwise that of the drawn copy."""
        *folders, last = (_UNREADABLE.sub("_", part) if self.format.is_data_set else part for part in name.parts)
        # That name is kept for a data set's pictures. YOLO finds a label by replacing the last `images` in a path.
        name = Path(*(f"{folder}_" if folder.lower() == "images" else folder for folder in folders), last)
        if file in self._clips:
            return name if self.format.is_data_set else _as_mp4(name)
        return name if is_common(last) else name.with_name(f"{last}.jpg")

    def assign_names(self, history: History) -> None:
        """An input of an earlier job gets its earlier name, and every other one gets a free name."""
        sources = history["sources of images" if self.format.is_data_set else "sources of drawn copies"]
        self._names = dict(self._earlier_names(sources))
        present = list(self.folder.written)
        if self.format.is_data_set:
            roots = self.folder.path / IMAGES, self.folder.path / LABELS
            present = [file.relative_to(root) for root in roots for file in root.rglob("*.*")]
        used = set(map(self._key, [*present, *map(Path, sources), *self._names.values()]))
        reserved = used | set(map(self._key, self._wanted.values()))
        for file in filterfalse(self._names.__contains__, self.files):
            if self._key(name := self._wanted[file]) in used:
                numbered = (self._wanted[file].with_stem(f"{name.stem}~{number}") for number in count(2))
                name = next(other for other in numbered if self._key(other) not in reserved)
            used.add(self._key(name))
            reserved.add(self._key(name))
            self._names[file] = name
        sources |= {name.as_posix(): self._sources[file] for file, name in self._names.items()}
        self.folder.require_free(map(self.drawn, self.files if self.draw else []))
        self.folder.require_free({self.format.file} - self.folder.written.keys())  # It is a set of the user's own.

    def _earlier_names(self, sources: dict[str, list[str]]) -> Iterator[tuple[Path, Path]]:
        """An input is the same as an earlier one if its content is, and its path or name."""
        by_content: dict[str, dict[str, str]] = defaultdict(dict)
        for name, (content, path) in sources.items():
            by_content[content][path] = name
        for file, (content, path) in self._sources.items():
            wanted, same = self._wanted[file], by_content[content]
            copy = self.folder.path / IMAGES / wanted  # It tells an input that the history lacks.
            moved = (old for old in same if Path(old).name == file.name and not Path(old).exists())
            if old := path if path in same else next(moved, None):
                yield file, Path(same.pop(old))
            elif wanted.as_posix() not in sources and copy.is_file() and filecmp.cmp(copy, file, shallow=False):
                yield file, wanted

    def _key(self, name: Path) -> str:
        """Names with one key would share a file, also on Windows and macOS."""
        if not self.format.is_data_set:
            return fold(str(name))
        if name.suffix.lower() == ".mp4" and (is_video(name.stem) or is_image(name.stem)):
            name = name.with_suffix("")  # The drawn copy of `a.avi` is `a.avi.mp4`.
        return fold(str(name if is_video(name.name) else name.with_suffix("")))  # A label file has only the stem.

    def drawn(self, file: Path) -> Path:
        """The drawn image or video, in the output folder."""
        name = self.drawn_folder / self._names[file]
        if file in self._clips:
            return _as_mp4(name)
        # Datumaro pairs a YOLO label with any picture of the same stem, and would take the drawn one.
        return name.with_stem(f"{name.stem}.drawn") if self.format is Yolo else name

    def image(self, file: Path, frame_number: int | None) -> str:
        """The picture's name in the labels, and below `IMAGES`. A video becomes a folder of frames."""
        return self._names[file].as_posix() + ("" if frame_number is None else f"/{frame_number:06}.jpg")


def _as_mp4(name: Path) -> Path:
    return name if name.suffix.lower() == ".mp4" else name.with_name(f"{name.name}.mp4")


def _file_digest(file: Path) -> str:
    content = hashlib.sha256()
    if file.is_file():
        with suppress(OSError), file.open("rb") as stream:  # Reading the picture reports the error.
            while block := stream.read(1 << 20):
                content.update(block)
    return content.hexdigest()[:32]
