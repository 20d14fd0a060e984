"""A folder of images and videos without labels, or one video."""

from pathlib import Path

from cddmsl.common.errors import InputError, collect_problems
from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.frames import frame_files
from cddmsl.datasets.images import list_images, list_videos
from cddmsl.datasets.video import has_frames

NAME = "image folder"
OPTIONS = ()


def recognises(path: Path) -> bool:
    return not path.is_file() or has_frames(path)


def splits(path: Path, role: Role) -> list[str]:
    return []


def pieces(source: Source) -> dict[str, Path]:
    return {"folder": source.path}


def _pictures(file: Path, source: Source) -> list[Path]:
    return frame_files(file, source.exif) if has_frames(file) else [file]


def images(source: Source) -> list[Path]:
    path = source.path
    pictures: list[Path] = []
    problems: list[str] = []
    for file in [path] if path.is_file() else list_images(path) + list_videos(path):
        with collect_problems(problems):
            pictures += _pictures(file, source)
    if problems:
        raise InputError(*problems)
    return pictures


def read(source: Source, files: Files, found: Annotations) -> None:
    found.split, path = "all", source.path
    for file in [path] if path.is_file() else files.images(path) + list_videos(path):
        with found.noting(file):
            for image in _pictures(files.watch(file), source):
                found.add_image(image, files.header(image))
