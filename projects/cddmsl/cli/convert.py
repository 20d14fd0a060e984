"""Turn a detector trained with the authors' code into a checkpoint of this project.

Their files hold no class names, so give them in the order of training, or give a preset: voc or cityscapes.

  cddmsl convert model_final.pth --classes cityscapes --out city.pth
"""

import argparse
from pathlib import Path

from cddmsl.cli.options import register


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--classes", metavar="NAME", nargs="+", required=True)
    parser.add_argument("--out", metavar="CKPT", type=Path, required=True)


def run(args: argparse.Namespace) -> None:
    register()
    from cddmsl.common.names import PRESETS
    from cddmsl.experiment.stages import convert

    is_preset = len(args.classes) == 1 and args.classes[0] in PRESETS
    convert(args.file, args.classes[0] if is_preset else args.classes, args.out)
    print(f"Wrote {args.out}. Try: cddmsl predict {args.out} IMAGE --out results")
