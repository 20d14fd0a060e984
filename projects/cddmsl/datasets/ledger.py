"""Recognising the files that `predict` and `stylize` wrote, so that they are not taken for photos."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cddmsl.common.output_folder import read_ledger

LEDGER = ".written-by-predict"
_LABEL_FILES = {Path("detections.json"), Path("instances.json"), Path("data.yaml")}
TWINS_RECORD = Path("twins.json")  # Its `mirrors` is the relative path of the folder that the twins were made from.


def copies_in(out: Path, root: Path, is_media: Callable[[str], bool]) -> dict[Path, set[int]]:
    """The files of the folder `out` to leave out while listing `root`, with the sizes that each has had.

    Drawn copies are always left out. A predicted data set is left out if it lies below `root`, and twins are left
    out if `root` holds their photos too. Times are not compared, since copying a folder changes them.
    """
    copies = read_ledger(out, "predict")
    if root not in out.parents:
        only_drawn = copies.keys() & _LABEL_FILES == {Path("detections.json")}
        copies = {
            name: copies[name] for name in copies if is_media(name.name) and (only_drawn or name.parts[0] != "images")
        }
    elif twins := read_ledger(out, "stylize"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if (out / json.loads((out / TWINS_RECORD).read_bytes())["mirrors"]).resolve().is_relative_to(root):
                copies |= twins
    return {name: {size for size, _ in versions} for name, versions in copies.items()}
