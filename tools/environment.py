"""Finds the Python that has cddmsl: the active one, or else the checkout's `.venv`. As a script, prints its path."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def python() -> str:
    if find_spec("cddmsl"):
        return sys.executable
    venv = Path(__file__).resolve().parents[1] / ".venv"
    if not (venv / "bin" / "cddmsl").exists() or Path(sys.prefix).resolve() == venv.resolve():
        sys.exit(f"cddmsl is not installed. Run `make install` in {venv.parent}.")
    return str(venv / "bin" / "python")


def run(command: str) -> None:
    if (chosen := python()) != sys.executable:
        os.execv(chosen, [chosen, *sys.argv])
    from cddmsl.cli.main import main

    sys.exit(main([command, *sys.argv[1:]]))


if __name__ == "__main__":
    print(python())
