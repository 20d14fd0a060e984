"""The flags of `cddmsl init` that name sets and classes, as specs and settings."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cddmsl.common.errors import InputError
from cddmsl.common.names import ClassList
from cddmsl.datasets.formats.source import tidy
from cddmsl.planning.parts import Spec


def specs(paths: Iterable[Path]) -> list[Spec]:
    return [{"path": path} for path in dict.fromkeys(map(_absolute, paths))]


def tests(texts: Iterable[str]) -> dict[str, Spec]:
    found = {}
    for text in texts:
        readings = [(name, _absolute(path)) for name, path in _readings(text, "--test takes NAME=SET")]
        name, path = next((reading for reading in readings if Path(reading[1]).exists()), readings[0])
        if name in found or name in ("_delete_", "_scope_"):  # MMEngine takes these keys as instructions.
            raise InputError(f"The test name {name!r} is taken. Give each --test a name of its own.")
        found[name] = {"path": path}
    return found


def add_image_folders(texts: Iterable[str], labelled: Sequence[Spec], tests: dict[str, Spec]) -> None:
    """Each text is `SET=DIR`, with a set's path or a test's name, or only `DIR` for the one labelled set."""
    by_path = {spec["path"]: spec for spec in (*tests.values(), *labelled)}
    for text in texts:
        readings = [(tests.get(name) or by_path.get(_absolute(name)), folder) for name, folder in _readings(text)]
        known = [(spec, folder) for spec, folder in readings if spec]
        spec, folder = known[0] if known else (labelled[0], text)
        if not Path(_absolute(folder)).exists():
            raise InputError(f"--images {text}: is no folder. Give DIR, or SET=DIR with a set's path or a test's name.")
        if "images" in spec or (not known and len(labelled) > 1):
            raise InputError(f"--images {text}: say which set it belongs to, as SET=DIR. Each set takes one folder.")
        spec["images"] = _absolute(folder)


def aliases(texts: Iterable[str]) -> dict[str, str]:
    return dict(_readings(text, "--alias takes OTHER=CLASS")[0] for text in texts)


def descriptions(texts: Iterable[str], classes: ClassList) -> dict[str, str]:
    found, names = {}, list(classes.names)
    for text in texts:
        readings = _readings(text, "--describe takes NAME=WORDS")
        known = [(label, words) for name, words in readings if (label := classes.index(name)) is not None]
        if not known:
            raise InputError(f"--describe names {readings[0][0]!r}, which is no class. Choose from {names}.")
        label, words = known[-1]
        found[names[label]] = words
    return found


def _absolute(path: Path | str) -> str:
    return str(tidy(Path(path).expanduser().absolute()))


def _readings(text: str, usage: str | None = None) -> list[tuple[str, str]]:
    """Every way to part `NAME=VALUE`, since either side may hold `=`. With `usage`, there must be one."""
    readings = [(text[:cut], text[cut + 1 :]) for cut in range(1, len(text) - 1) if text[cut] == "="]
    if usage and not readings:
        raise InputError(f"{usage}, not {text!r}.")
    return readings
