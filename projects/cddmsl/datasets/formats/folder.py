"""A folder of images without labels."""

from pathlib import Path

from cddmsl.datasets.formats.annotations import Annotations
from cddmsl.datasets.formats.files import Files
from cddmsl.datasets.formats.source import Role, Source
from cddmsl.datasets.images import list_images

NAME = "image folder"
OPTIONS = ()


def recognises(path: Path) -> bool:
    return not path.is_file()


def splits(path: Path, role: Role) -> list[str]:
    return []


def pieces(source: Source) -> dict[str, Path]:
    return {"folder": source.path}


def images(source: Source) -> list[Path]:
    return list_images(source.path)


def read(source: Source, files: Files, found: Annotations) -> None:
    found.split = "all"
    for image in files.images(source.path):
        with found.noting(image):
            found.add_image(image, files.header(image))
