"""Where the images of a label file or label folder lie."""

import re
from collections.abc import Sequence
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.datasets.formats.files import Files, subfolders
from cddmsl.datasets.formats.reader import Reader
from cddmsl.datasets.formats.splits import role_of

_IMAGE_FOLDERS = ("images", "data", "JPEGImages")
_SAMPLED_NAMES = 20


def usual_folders(labels: Path, given: Path | None = None, subset: str = "") -> list[Path]:
    """The places where tools put the images, the likeliest first. `given` is the option `images`."""
    here = labels if labels.is_dir() else labels.parent
    above = here.parent
    # The split's own folder comes first, since two splits may use the same file names.
    stem = "" if here == labels else labels.stem
    words = [w for w in (subset, stem, stem.partition("_")[2], *reversed(re.split(r"[_.-]", stem))) if w]
    if given:
        own = [root / word for word in (*words, here.name) for root in (given, given / "images")]
        return [*filter(Path.is_dir, own), given, given / "images"]
    own = [f for w in words for root in (here, above) for f in (root / "images" / w, root / w / "images", root / w)]
    tops = [top for top in (here, *here.parents)[:4] if top.name.lower().startswith(("ann", "label"))]
    mirrored = [top.parent / name / here.relative_to(top) for top in tops for name in _IMAGE_FOLDERS]
    inside = [here / name for name in _IMAGE_FOLDERS]
    beside = [above / "images", above / "JPEGImages", above]
    return [*filter(Path.is_dir, own), inside[0], here, *inside[1:], *mirrored, *beside]


def best_folders(candidates: Sequence[Path], names: Sequence[str], files: Files, every: bool = False) -> list[Path]:
    """The candidates that hold most of a sample of `names`. Unless `every` is set, a full match ends the search."""
    sample, hits = names[:: max(1, len(names) // _SAMPLED_NAMES)], {}
    for folder in candidates:
        hits[folder] = sum(files.holds_image(folder, name) for name in sample)
        if hits[folder] == len(sample) and not every:
            break
    most = max(hits.values(), default=0)
    return [folder for folder, count in hits.items() if count == most > 0]


def find_image_folder(reader: Reader, labels: Path, names: Sequence[str], subset: str = "") -> Path:
    """A usual place that holds the images, or else the only folder near the labels that does."""
    given, files = reader.source.images, reader.files
    if best := best_folders(usual_folders(labels, given, subset), names, files):
        return best[0]
    here = labels if labels.is_dir() else labels.parent
    near = subfolders(given) if given else [*subfolders(here), *subfolders(here.parent)]
    # Another split may use the same file names.
    role = role_of(subset or labels.name) or role_of(here.name)
    best = best_folders([f for f in near if not role or role_of(f.name) in (None, role)], names, files, every=True)
    if len(best) == 1:
        reader.found.warn("folders were taken for the images because the file names match", best[0])
        return best[0]
    where = f"could be in {best[0]} or {best[1]}" if best else f"are not in {given or 'any folder near it'}"
    raise InputError(
        f"{labels}: its images, such as {names[0]}, {where}. "
        "Name their folder with --images, or with the option `images` in a config."
    )
