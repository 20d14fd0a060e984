"""Caption images, or regions of them, through a checkpoint's encoder, the mapper and GPT-2.

cddmsl caption work_dirs/cddmsl_photo_art/detector.pth photos/
cddmsl caption cddmsl/detector.pth comic.jpg --beside rclip/detector.pth --detections
"""

import argparse
import json
from pathlib import Path
from uuid import uuid4

from cddmsl.cli.options import add_precision, register
from cddmsl.common.errors import InputError, collect_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CKPT", type=Path)
    parser.add_argument("inputs", metavar="IMAGE|DIR", type=Path, nargs="+")
    parser.add_argument("--beside", metavar="CKPT", type=Path, help="a second checkpoint, to compare with")
    corners = ("X1", "Y1", "X2", "Y2")
    parser.add_argument("--box", metavar=corners, type=float, nargs=4, action="append", default=[], help="a region")
    parser.add_argument("--detections", action="store_true", help="also caption what the first checkpoint detects")
    parser.add_argument("--mapper", metavar="FILE", type=Path, help="default: the one that CKPT was trained with")
    parser.add_argument("--language-model", metavar="NAME|DIR", help="default: the mapper's, or GPT-2 from the hub")
    parser.add_argument("--json", action="store_true", help='print lines of {"image", "box", "captions"}')
    add_precision(parser)


def run(args: argparse.Namespace) -> None:
    register()
    from mmengine.logging import MMLogger

    from cddmsl.captioning.captioner import Captioner, find_mapper
    from cddmsl.datasets.images import decode
    from cddmsl.prediction.predictor import Predictor
    from cddmsl.prediction.sources import find_files

    if empty := [box for box in args.box if not (0 <= box[0] < box[2] < 1e6 and 0 <= box[1] < box[3] < 1e6)]:
        raise InputError(f"--box {empty[0]} is no region. Give left, top, right and bottom in pixels.")
    MMLogger.get_instance(f"caption_{uuid4().hex}", log_level="WARNING")  # The output may be piped.
    files = [path for path in (args.checkpoint, args.beside) if path]
    predictors = [Predictor(path, score_thr=0.5, precision=args.precision or "auto") for path in files]
    captioner = Captioner(predictors[0], args.mapper or find_mapper(predictors), args.language_model)
    problems: list[str] = []
    for path in find_files(args.inputs, problems, videos=False):
        with collect_problems(problems):
            image = decode(path)
            boxes = args.box + (predictors[0](image).boxes.tolist() if args.detections else [])
            columns = [captioner(predictor, image, boxes) for predictor in predictors]
            for box, *captions in zip([None, *boxes], *columns, strict=True):
                if args.json:
                    print(json.dumps({"image": str(path), "box": box, "captions": captions}))
                    continue
                print(f"{path} {[round(edge) for edge in box]}" if box else path)
                for file, caption in zip(files, captions, strict=True):
                    print(f"  {file}: {caption}" if args.beside else f"  {caption}")
    if problems:
        raise InputError(*problems)
