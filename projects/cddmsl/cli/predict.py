"""Detect objects in images, and write drawn copies and detections.json.

cddmsl predict work_dirs/cddmsl_photo_art/detector.pth photos/ --out results/
"""

import argparse
from pathlib import Path

from cddmsl.cli.options import add_exif, add_precision


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CKPT", type=Path)
    parser.add_argument("inputs", metavar="IMAGE|DIR", type=Path, nargs="+")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument(
        "--score-thr", metavar="T", type=_share, default=0.3, help="the lowest score kept (default: 0.3)"
    )
    add_exif(parser)
    add_precision(parser)


def run(args: argparse.Namespace) -> None:
    from cddmsl.prediction.files import predict_files
    from cddmsl.prediction.predictor import Predictor

    count = predict_files(
        Predictor(args.checkpoint, args.score_thr, args.precision or "auto"), args.inputs, args.out, args.exif
    )
    print(f"{count} image(s): drawn copies and detections.json are in {args.out}.")
