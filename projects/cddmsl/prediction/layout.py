"""Which file each input's results go to. It needs no model, so that a mistake shows at once."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from os.path import commonpath
from pathlib import Path

from cddmsl.datasets.images import fold, is_image
from cddmsl.errors import InputError
from cddmsl.prediction.folder import OutputFolder
from cddmsl.prediction.formats import FORMATS, IMAGES
from cddmsl.prediction.results import Frame
from cddmsl.prediction.sources import find_files
from cddmsl.prediction.video import is_video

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
        names = _relative_names(self._find(list(inputs), out.resolve()))
        self.files = list(names)
        self._drawn = _apart({file: _drawn_name(name) for file, name in names.items()}, lambda name: name)
        in_set = {file: _data_set_name(name) for file, name in names.items()}
        self._images = _apart(in_set, lambda name: name if is_video(name.name) else name.with_suffix(""))
        self.folder.require_free(dict.fromkeys(self._outputs()))

    def drawn(self, frame: Frame) -> Path:
        """The drawn image or video, in the output folder."""
        assert frame.path
        return self._drawn_file(frame.path)

    def image(self, frame: Frame) -> Path:
        """The undrawn picture of a data set, below `IMAGES`. A video becomes a folder of frames."""
        assert frame.path
        name = self._images[frame.path]
        return name if frame.number is None else name / f"{frame.number:06}.jpg"

    def _drawn_file(self, file: Path) -> Path:
        return self.drawn_folder / self._drawn[file]

    def _find(self, inputs: list[Path], out: Path) -> list[Path]:
        if inside := [given for given in inputs if given.resolve().is_relative_to(out)]:
            raise InputError(
                f"{inside[0]} lies in the output folder, where it could be overwritten. Choose another --out."
            )
        if files := [file for file in find_files(inputs, self.problems) if out not in file.resolve().parents]:
            return files
        raise InputError(*self.problems or [f"There is no image or video outside {out}. Choose another --out."])

    def _outputs(self) -> Iterator[Path]:
        yield from (self.format.file, self.format.index)
        if self.draw:
            yield from map(self._drawn_file, self.files)
        for name in self._images.values() if self.format.is_data_set else ():
            earlier_frames = (name / file.name for file in (self.folder.path / IMAGES / name).glob("[0-9]*.jpg"))
            for image in earlier_frames if is_video(name.name) else [name]:
                yield from (IMAGES / image, *self.format.beside(image))


def _relative_names(files: list[Path]) -> dict[Path, Path]:
    """A file that was given twice counts once."""
    by_place: dict[Path, Path] = {}
    for file in files:
        by_place.setdefault(file.parent.resolve() / file.name, file)
    root = commonpath([place.parent for place in by_place])
    return {file: place.relative_to(root) for place, file in by_place.items()}


def _drawn_name(name: Path) -> Path:
    if is_video(name.name):
        return name if name.suffix.lower() == ".mp4" else name.with_name(f"{name.name}.mp4")
    return name if is_image(name.name) else name.with_name(f"{name.name}.jpg")


def _data_set_name(name: Path) -> Path:
    *folders, last = (_UNREADABLE.sub("_", part) for part in name.parts)
    # YOLO's readers find a label by replacing the last `images` in the picture's path.
    folders = [f"{folder}_" if folder.lower() == "images" else folder for folder in folders]
    return Path(*folders, last if is_image(last) or is_video(name.name) else f"{last}.jpg")


def _apart(names: Mapping[Path, Path], compared: Callable[[Path], Path]) -> dict[Path, Path]:
    """Add `~2`, `~3`, ... to a name whose compared part equals an earlier one, also on Windows and macOS."""

    def key(name: Path) -> str:
        return fold(str(compared(name)))

    reserved, used, unique = set(map(key, names.values())), set(), {}
    for file, name in names.items():
        if key(name) in used:
            numbered = (name.with_stem(f"{name.stem}~{number}") for number in count(2))
            name = next(other for other in numbered if key(other) not in reserved)
            reserved.add(key(name))
        used.add(key(name))
        unique[file] = name
    return unique
