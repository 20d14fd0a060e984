"""Show the difference between two runs, with a paired bootstrap interval.

Each run is a work folder that `cddmsl test` has scored. Both must have used the same images, classes and protocol.
An interval that holds zero means that the test set cannot tell the two checkpoints apart.

  cddmsl compare work_dirs/rclip_photo work_dirs/cddmsl_photo_art --domains paintings
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_a", type=Path, metavar="RUN_A", help="the baseline's work folder")
    parser.add_argument("run_b", type=Path, metavar="RUN_B", help="the other work folder; differences are B - A")
    parser.add_argument("--domains", nargs="+", metavar="NAME", help="default: all that both runs were scored on")


def run(args: argparse.Namespace) -> None:
    from cddmsl.evaluation.comparison import compare_runs

    print(compare_runs(args.run_a, args.run_b, args.domains))
