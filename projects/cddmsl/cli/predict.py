"""Detect objects in images, folders and videos, and write drawn copies and labels.

cddmsl predict work_dirs/cddmsl_photo_art/detector.pth photos/ clip.mp4 --out results/
cddmsl predict detector.pth night/ --format yolo --no-draw --out prelabels/
cddmsl predict photos/ --classes cat dog "traffic light" --out results/
"""

import argparse
import os
import signal
from pathlib import Path

from cddmsl.cli.options import add_exif, add_precision, register
from cddmsl.common.errors import InputError


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="CKPT", type=Path, help="a trained detector; leave it out with --classes")
    inputs = parser.add_argument("inputs", metavar="IMAGE|VIDEO|DIR", type=Path, nargs="+", default=[])
    inputs.required = False  # With nargs="*", no option could stand between CKPT and the inputs.
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder for the results")
    parser.add_argument(
        "--format",
        choices=("json", "coco", "yolo"),
        default="json",
        help="detections.json (the default), or a data set with its pictures, to correct and train on",
    )
    parser.add_argument("--no-draw", dest="draw", action="store_false", help="write no drawn copies")
    parser.add_argument(
        "--score-thr", metavar="T", type=_share, help="the lowest score kept (default: 0.3, and lower with --classes)"
    )
    parser.add_argument(
        "--all-classes", action="store_true", help="repeat an object's box for each likely class, not only the best"
    )
    parser.add_argument("--every", metavar="N", type=_count, default=1, help="take every Nth frame of a video")
    parser.add_argument(
        "--tiles", metavar="N", type=_count, help="the most extra passes for small objects (default: as trained)"
    )
    parser.add_argument("--classes", metavar="NAME", nargs="+", help="look for these with a ready-made detector")
    parser.add_argument("--pretrained", metavar="NAME|DIR", help="with --classes: another OWL-ViT or OWLv2")
    add_exif(parser)
    add_precision(parser)


def _checkpoint_and_inputs(args: argparse.Namespace) -> tuple[Path | None, list[Path]]:
    from cddmsl.datasets.images import is_image, is_video

    if args.classes:
        if args.first.suffix == ".pth":
            raise InputError(f"{args.first} has its own classes. Leave out either it or --classes.")
        return None, [args.first, *args.inputs]
    if args.first.is_dir() or is_image(args.first.name) or is_video(args.first.name):
        raise InputError(f"{args.first} is no checkpoint. Give a .pth file first, or name what to find with --classes.")
    if args.pretrained:
        raise InputError("--pretrained goes with --classes. A checkpoint has its own weights.")
    if not args.inputs:
        raise InputError(f"Name images, videos or folders after the checkpoint {args.first}.")
    return args.first, args.inputs


def run(args: argparse.Namespace) -> None:
    # The decoders' own complaints name no file, and would break up the progress bar.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    from cddmsl.prediction.layout import Layout
    from cddmsl.prediction.sources import Reader

    checkpoint, inputs = _checkpoint_and_inputs(args)
    layout, reader = Layout(inputs, args.out, args.format, args.draw), Reader(args.every, exif=args.exif)

    register()  # Takes seconds, so mistakes are reported first.
    from cddmsl.prediction.predictor import Predictor
    from cddmsl.prediction.saving import Saver

    classes = args.classes and [name.strip() for name in ",".join(args.classes).split(",") if name.strip()]
    predictor = Predictor(
        checkpoint,
        args.score_thr,
        args.precision or "auto",
        classes=classes,
        pretrained=args.pretrained,
        tiles=args.tiles,
        one_class=not args.all_classes,
    )
    saver = Saver(layout, reader, predictor.classes)
    on_termination = signal.signal(signal.SIGTERM, signal.default_int_handler)  # Also keeps what was done.
    try:
        saver.save(predictor.results(reader, layout.files))
    except KeyboardInterrupt:
        print("Stopped early.")
        raise
    finally:
        signal.signal(signal.SIGTERM, on_termination)
        print(saver.summary)
