"""Write a config for your own data, sized for it and for this machine.

cddmsl init --labelled day/data.yaml --unlabelled night/ --out night.py
cddmsl init --labelled day/data.yaml --unlabelled night/ --test night=night_val.json --out night.py
cddmsl init --labelled parts.json --unlabelled line2/ --describe "c1=a rusty bolt" --out parts.py

A SET is a COCO JSON file, a VOC folder or split list, a YOLO data.yaml, or any other set that `cddmsl check` reads.
"""

import argparse
from pathlib import Path
from typing import Any

from cddmsl.planning.recipes import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    paths: dict[str, Any] = several | {"type": Path, "required": True}
    parser.add_argument("--labelled", **paths, metavar="SET", help="images with boxes")
    parser.add_argument("--unlabelled", **paths, metavar="DIR|SET", help="images like those the detector will meet")
    parser.add_argument("--test", **several, default=[], metavar="NAME=SET", help="more labelled sets, only to score")
    parser.add_argument("--classes", **several, metavar="NAME", help="default: all that the labelled sets have")
    parser.add_argument("--alias", **several, default=[], metavar="OTHER=CLASS", help="a set's other name for a class")
    parser.add_argument(
        "--images", **several, default=[], metavar="[SET=]DIR", help="images that lie apart from labels"
    )
    parser.add_argument("--no-mirror", action="store_true", help="for classes that a mirror changes, such as letters")
    parser.add_argument("--describe", **several, default=[], metavar="NAME=WORDS", help="plain words for a class")
    parser.add_argument("--iters", nargs=2, type=int, metavar=("BURN_IN", "JOINT"), help="the steps of each stage")
    parser.add_argument("--detector", choices=("auto", *RECIPES), default="auto", help="auto takes the best measured")
    parser.add_argument("--out", required=True, type=Path, metavar="CONFIG", help="the .py file to write")


def run(args: argparse.Namespace) -> None:
    from cddmsl.planning import hardware, writing
    from cddmsl.planning.plan import explanation, make_plan

    out = args.out.expanduser()
    writing.require_free(out)
    plan = make_plan(
        hardware.measure(),
        args.labelled,
        args.unlabelled,
        args.test,
        args.classes,
        args.describe,
        args.iters,
        args.detector,
        args.alias,
        args.images,
        not args.no_mirror,
    )
    writing.write(plan, out.parent.resolve() / out.name)
    print(explanation(plan, out))
