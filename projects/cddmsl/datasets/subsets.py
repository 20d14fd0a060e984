"""The lists behind a set's `only` and `without`: JSON arrays of image paths, relative to the set's folder."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.archives import unpacked
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.source import Source


def list_text(set_path: Path, images: Iterable[Path]) -> str:
    folder = _folder(unpacked(set_path))
    return json.dumps(sorted(Path(os.path.relpath(image, folder)).as_posix() for image in images), indent=0) + "\n"


def selector(source: Source) -> Callable[[Path], bool]:
    """Whether an image of the set is to be used."""
    only, without = (_read(file, source.path) if file else None for file in (source.only, source.without))

    def selected(image: Path) -> bool:
        name = os.path.normpath(image)
        return (only is None or name in only) and (without is None or name not in without)

    return selected


def _folder(set_path: Path) -> Path:
    return set_path if set_path.is_dir() else set_path.parent


def _read(file: Path, set_path: Path) -> set[str]:
    try:
        names, folder = json.loads(Files().text(file)), _folder(set_path)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: is not valid JSON ({error}). Correct it.") from None
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f'{file}: is not a list of images. Write it as ["images/a.jpg", "images/b.jpg"].')
    return {os.path.normpath(folder / name) for name in names}
