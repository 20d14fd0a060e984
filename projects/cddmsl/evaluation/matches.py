"""A run's matches, from which any of its scores can be computed again, and the file that keeps them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cddmsl.common.paths import written_whole
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation.files import MATCHES, METRICS, VERSION, load_json, reading
from cddmsl.evaluation.matching import OUTCOME

_DESCRIPTION = ("protocol", "split", "classes", "fingerprint")


@dataclass(frozen=True)
class Matches:
    """One domain of one run.

    Attributes:
        classes: the K scored classes.
        fingerprint: equal between two runs when their images and ground truth are.
        objects: (images, K), how many objects of each class each image holds.
        outcomes: (D,) `OUTCOME`s in the order of the images, with labels that index `classes`.
    """

    protocol: str
    split: str
    classes: list[str]
    fingerprint: str
    objects: np.ndarray
    outcomes: np.ndarray


def save_matches(folder: Path, domains: Mapping[str, Matches]) -> None:
    described = {name: {key: getattr(matches, key) for key in _DESCRIPTION} for name, matches in domains.items()}
    arrays: dict = {"header": np.array(json.dumps({"version": VERSION, "domains": described}))}
    for number, matches in enumerate(domains.values()):  # By number, since a domain's name can be any text.
        arrays |= {f"objects_{number}": matches.objects, f"outcomes_{number}": matches.outcomes}
    with written_whole(folder / MATCHES) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def load_matches(run: Path) -> dict[str, Matches]:
    """Read a run, given as its work folder, its `metrics.json` or its matches file."""
    path = run / MATCHES if run.is_dir() else run.with_name(MATCHES) if run.name == METRICS else run
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        header = load_json(path, dict, str(arrays["header"]))
        return {
            name: _checked(Matches(**described, objects=arrays[f"objects_{n}"], outcomes=arrays[f"outcomes_{n}"]))
            for n, (name, described) in enumerate(header["domains"].items())
        }


def _checked(matches: Matches) -> Matches:
    """SciPy's sparse products trust their indices, so those from a file are checked first."""
    images, classes = matches.objects.shape
    if (
        matches.protocol not in PROTOCOLS
        or matches.outcomes.dtype != OUTCOME
        or classes != len(matches.classes)
        or not matches.objects.any()
        or np.any((matches.outcomes["image"] < 0) | (matches.outcomes["image"] >= images))
    ):
        raise ValueError("the arrays do not fit their description")
    return matches
