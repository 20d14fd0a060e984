"""Makes `ops.py` importable as `mmcv._ext`, which mmcv-lite lacks, wherever mmcv-lite is installed.

MMDetection imports that module before any plugin, so `cddmsl_mmcv.pth` imports this one when Python starts.
It must stay quick to import.
"""

import sys
from importlib.machinery import ModuleSpec


class OpsFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "mmcv._ext":
            return None
        from importlib.util import spec_from_file_location
        from pathlib import Path

        return spec_from_file_location(name, Path(__file__).with_name("ops.py"))


sys.meta_path.append(OpsFinder)  # Python asks it last, so a compiled mmcv keeps its own ops.
