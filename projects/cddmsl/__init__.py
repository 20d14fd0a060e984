"""CDDMSL for MMDetection. Importing the package fills MMDetection's registries."""

import sys
from importlib import import_module
from pathlib import Path

# The `cddmsl` command registers only when it needs a model, so that `--help` and `check` start at once.
if Path(sys.argv[0]).stem != "cddmsl":
    import_module("cddmsl.registration")
