"""Which file each input's results go to. It needs no model, so that a mistake shows at once."""

import filecmp
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from os.path import commonpath
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.images import fold, is_common, is_video
from cddmsl.datasets.video import has_frames
from cddmsl.prediction.folder import OutputFolder
from cddmsl.prediction.json_labels import Coco, DetectionsJson
from cddmsl.prediction.labels import IMAGES, Labels
from cddmsl.prediction.results import Frame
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
        self.folder, self.format, self.draw = OutputFolder(out), FORMATS[format], draw
        self.drawn_folder = Path("drawn" if self.format.is_data_set else "")
        self.problems: list[str] = []
        self._names = _relative_names(self._find(list(inputs), out.resolve()))
        self.files = list(self._names)
        self._clips = set(filter(has_frames, self.files))
        self._sources = {file: [_file_digest(file), str(file.parent.resolve() / file.name)] for file in self.files}
        if self.folder.is_new():  # Otherwise another job may be writing, so the names must wait for the lock.
            self.assign_names()

    def assign_names(self) -> None:
        """An input of an earlier job gets its earlier names, and every other one gets free names."""
        folder, drawn = self.folder, self.drawn_folder
        if self.draw:
            earlier = [name.relative_to(drawn) for name in folder.written if name.is_relative_to(drawn)]
            self._drawn = self._assign(drawn, self._drawn_name, earlier, lambda name: name)
            folder.require_free(drawn / name for name in self._drawn.values())
        roots = [folder.path / IMAGES, folder.path / LABELS] if self.format.is_data_set else []
        present = [file.relative_to(root) for root in roots for file in root.rglob("*.*")]
        self._images = self._assign(IMAGES, _data_set_name, present, _label_name)
        folder.require_free({self.format.file} - folder.written)  # Predictions must not join a set of the user's own.

    def _assign(
        self, place: Path, rename: Callable[[Path, bool], Path], present: list[Path], compared: Callable[[Path], Path]
    ) -> dict[Path, Path]:
        """Each input's name in the folder `place`. An input is the same if its content is, and its path or name."""
        sources = self.folder.sources.setdefault(place.name, {})
        by_content: dict[str, dict[str, str]] = defaultdict(dict)
        for name, (content, path) in sources.items():
            by_content[content][path] = name
        known, new = {}, {}
        for file, (content, path) in self._sources.items():
            wanted, same = rename(self._names[file], file in self._clips), by_content[content]
            moved = (old for old in same if Path(old).name == file.name and not Path(old).exists())
            if (old := path if path in same else next(moved, None)) is not None:
                known[file] = Path(same.pop(old))
            elif (
                place == IMAGES
                and wanted.as_posix() not in sources
                and _is_copy(self.folder.path / place / wanted, file)
            ):
                known[file] = wanted
            else:
                new[file] = wanted
        names = known | _apart(new, [*present, *map(Path, sources)], compared)
        sources |= {name.as_posix(): self._sources[file] for file, name in names.items()}
        return names

    def drawn(self, frame: Frame) -> Path:
        """The drawn image or video, in the output folder."""
        assert frame.path
        return self.drawn_folder / self._drawn[frame.path]

    def image(self, frame: Frame) -> Path:
        """The undrawn picture of a data set, below `IMAGES`. A video becomes a folder of frames."""
        assert frame.path
        name = self._images[frame.path]
        return name if frame.number is None else name / f"{frame.number:06}.jpg"

    def _drawn_name(self, name: Path, is_clip: bool) -> Path:
        if is_clip:
            return _without_images_folder(name if name.suffix.lower() == ".mp4" else name.with_name(f"{name.name}.mp4"))
        name = _without_images_folder(_picture_name(name))
        # Datumaro pairs a YOLO label with any picture of the same stem, and would take the drawn one.
        return name.with_stem(f"{name.stem}.drawn") if self.format is Yolo else name

    def _find(self, inputs: list[Path], out: Path) -> list[Path]:
        if inside := [given for given in inputs if given.resolve().is_relative_to(out)]:
            raise InputError(
                f"{inside[0]} lies in the output folder, where it could be overwritten. Choose another --out."
            )
        if files := [file for file in find_files(inputs, self.problems) if out not in file.resolve().parents]:
            return files
        raise InputError(*self.problems or [f"There is no image or video outside {out}. Choose another --out."])


def _file_digest(file: Path) -> str:
    content = hashlib.sha256()
    if file.is_file():
        with suppress(OSError), file.open("rb") as stream:  # Reading the picture reports the error.
            while block := stream.read(1 << 20):
                content.update(block)
    return content.hexdigest()[:32]


def _is_copy(copy: Path, file: Path) -> bool:
    return copy.is_file() and filecmp.cmp(copy, file, shallow=False)


def _relative_names(files: list[Path]) -> dict[Path, Path]:
    """A file that was given twice counts once."""
    by_place: dict[Path, Path] = {}
    for file in files:
        by_place.setdefault(file.parent.resolve() / file.name, file)
    root = commonpath([place.parent for place in by_place])
    return {file: place.relative_to(root) for place, file in by_place.items()}


def _data_set_name(name: Path, is_clip: bool) -> Path:
    name = _without_images_folder(Path(*(_UNREADABLE.sub("_", part) for part in name.parts)))
    return name if is_clip else _picture_name(name)


def _without_images_folder(name: Path) -> Path:
    """That name is kept for a data set's pictures. YOLO finds a label by replacing the last `images` in a path."""
    return Path(*(f"{folder}_" if folder.lower() == "images" else folder for folder in name.parts[:-1]), name.name)


def _picture_name(name: Path) -> Path:
    return name if is_common(name.name) else name.with_name(f"{name.name}.jpg")


def _label_name(name: Path) -> Path:
    """Pictures with one stem would share a label file."""
    return name if is_video(name.name) else name.with_suffix("")


def _apart(names: Mapping[Path, Path], taken: list[Path], compared: Callable[[Path], Path]) -> dict[Path, Path]:
    """Add `~2`, `~3`, ... to a name whose compared part is taken or came before, also on Windows and macOS."""

    def key(name: Path) -> str:
        return fold(str(compared(name)))

    used, unique = set(map(key, taken)), {}
    reserved = used | set(map(key, names.values()))
    for file, name in names.items():
        if key(name) in used:
            numbered = (name.with_stem(f"{name.stem}~{number}") for number in count(2))
            name = next(other for other in numbered if key(other) not in reserved)
            reserved.add(key(name))
        used.add(key(name))
        unique[file] = name
    return unique
