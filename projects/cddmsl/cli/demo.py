"""Run the whole method on drawn scenes; no data set is needed.

It trains on labelled clear scenes and unlabelled hazy ones, and is also scored at dusk, a look that it never saw.
CLIP and GPT-2 (about 1 GB) are downloaded once. An interrupted demo goes on where it stopped.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    import cddmsl.registration  # noqa: F401
    from cddmsl.demo.experiment import run_demo

    scores, checkpoint, picture = run_demo(args.out)
    print("\nAP50 on drawn scenes:")
    for look, role in (("clear", "labelled"), ("hazy", "unlabelled"), ("dusk", "never seen")):
        print(f"  {look:<6}{scores[f'{look}/AP50']:5.1f}  ({role})")
    print(f"Detections: {picture}\nNext: cddmsl predict {checkpoint} IMAGE --out results")
