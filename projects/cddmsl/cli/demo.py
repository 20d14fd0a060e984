"""Run the whole method on drawn scenes; no data set is needed.

It trains on labelled clear scenes and unlabelled hazy ones, and is also scored at dusk, a look that it never saw.
CLIP and GPT-2 (about 1 GB) are downloaded once. An interrupted demo goes on where it stopped.

  cddmsl demo --out my_demo
"""

import argparse
from pathlib import Path

from cddmsl.cli.options import register


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    register()
    from cddmsl.demo.experiment import run_demo
    from cddmsl.engine.summary import print_scores
    from cddmsl.engine.terminal import command_line

    _, checkpoint, picture, page = run_demo(args.out)
    print_scores(args.out, args.out)
    print(f"Detections: {picture}")
    print(f"Next: {command_line('predict', checkpoint, args.out / 'scenes' / 'dusk', '--out', 'results')}")
    print(f"Open the report in a browser: {page.absolute().as_uri()}")
