"""Where data, shipped configs and caches live."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKOUT = _PACKAGE.parents[1] if _PACKAGE.parent.name == "projects" else None
CONFIGS = _CHECKOUT / "configs" if _CHECKOUT else _PACKAGE.with_name("cddmsl_configs")


def data_root() -> Path:
    """`$CDDMSL_DATA`, or else `data/` in the current folder, or else the checkout's `data/`."""
    if chosen := os.environ.get("CDDMSL_DATA"):
        return Path(chosen).expanduser().absolute()
    local = Path("data").absolute()
    return _CHECKOUT / "data" if _CHECKOUT and not local.is_dir() else local


def data_root_advice() -> str:
    """The last line of a message about missing data."""
    return f"\nThe data folder is {data_root()}. Set CDDMSL_DATA to use another; see data/README.md."


def data_path(path: str | Path) -> Path:
    """Resolve a path from a config: a relative one lies under the data root, unless only the current folder has it."""
    given = Path(path).expanduser()
    rooted = data_root() / given
    return given.absolute() if given.exists() and not rooted.exists() else rooted


def missing_file(path: Path, content: str, source: str | None = None) -> list[str]:
    """No line if `path` exists. Otherwise one that says what goes there, and who publishes it."""
    origin = f" Get them from {source.rstrip('.')}." if source else ""
    return [] if path.exists() else [f"{path}: is missing. The {content} go there.{origin}"]


def numbered(path: Path) -> Iterator[Path]:
    """`path`, `path_2`, `path_3` and so on."""
    yield path
    yield from (path.with_name(f"{path.name}_{number}") for number in count(2))


def first_free(path: Path) -> Path:
    return next(place for place in numbered(path) if not place.exists())


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a temporary name that replaces `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
