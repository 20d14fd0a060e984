"""Write a config for your own data, sized for it and for this machine.

cddmsl init --labelled day/data.yaml --unlabelled night/ --out night.py
cddmsl init --labelled day/data.yaml --unlabelled night/ --test night=night_val.json --out night.py
cddmsl init --labelled parts.json --unlabelled line2/ --describe "c1=a rusty bolt" --out parts.py

A SET is a COCO JSON file, a VOC folder or split list, a YOLO data.yaml, or any other set that `cddmsl check` reads.
"""

import argparse
from pathlib import Path
from typing import Any

from cddmsl.common.errors import InputError
from cddmsl.common.mirroring import sided_names
from cddmsl.planning import recipes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    paths: dict[str, Any] = several | {"type": Path, "required": True}
    parser.add_argument("--labelled", **paths, metavar="SET", help="images with boxes")
    parser.add_argument("--unlabelled", **paths, metavar="DIR|SET", help="images like those the detector will meet")
    parser.add_argument("--test", **several, default=[], metavar="NAME=SET", help="more labelled sets, only to score")
    parser.add_argument("--classes", **several, metavar="NAME", help="default: all that the labelled sets have")
    parser.add_argument("--alias", **several, default=[], metavar="OTHER=CLASS", help="a set's other name for a class")
    parser.add_argument("--images", **several, default=[], metavar="[SET=]DIR", help="if the labels lie elsewhere")
    parser.add_argument("--no-mirror", action="store_true", help="for classes that a mirror changes, such as letters")
    parser.add_argument("--describe", **several, default=[], metavar="NAME=WORDS", help="plain words for a class")
    stages = "the steps on labelled images alone, and then the steps on all images"
    parser.add_argument("--iters", nargs=2, type=int, metavar=("BURN_IN", "JOINT"), help=stages)
    parser.add_argument("--detector", choices=("auto", *recipes.RECIPES), default="auto", help="auto is OWL-ViT")
    parser.add_argument("--out", required=True, type=Path, metavar="CONFIG", help="the .py file to write")


def run(args: argparse.Namespace) -> None:
    from cddmsl.planning import flags, hardware, writing
    from cddmsl.planning.parts import listing
    from cddmsl.planning.plan import explanation, make_plan
    from cddmsl.planning.survey import survey

    out = args.out.expanduser()
    writing.require_free(out)
    if args.iters and (args.iters[0] < 1 or args.iters[1] < 0):
        raise InputError(f"--iters takes two numbers of steps, the first above 0, such as 400 400, not {args.iters}.")
    machine = hardware.measure()
    limit = recipes.GPU_VALIDATION_IMAGES if machine.gpus else recipes.CPU_VALIDATION_IMAGES
    labelled, tests = flags.specs(args.labelled), flags.tests(args.test)
    flags.add_image_folders(args.images, labelled, tests)
    data = survey(labelled, flags.specs(args.unlabelled), tests, args.classes, flags.aliases(args.alias), limit)
    descriptions = flags.descriptions(args.describe, data.classes)
    sided = sided_names([*data.classes.names, *descriptions.values()])
    if sided and not args.no_mirror:
        data.notes.append(f"No image is mirrored, because these classes tell left from right: {listing(sided)}.")
    plan = make_plan(data, machine, recipes.AUTO if args.detector == "auto" else args.detector, args.iters)
    writing.write(plan, out.parent.resolve() / out.name, descriptions, mirror=not (sided or args.no_mirror))
    print(explanation(plan, out))
