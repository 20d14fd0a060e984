"""Read a set or a config's data, decode every image, and list every problem.

A SET is the folder or zip file that a labelling tool exported, a label file, or a folder of images. Where it has
several splits, all are read. The exit status is 1 if training or testing would fail.

  cddmsl check export.zip
  cddmsl check day/labels --images day/photos
  cddmsl check night.py
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cddmsl.cli.options import register
from cddmsl.common.errors import InputError

if TYPE_CHECKING:
    from cddmsl.datasets.checking import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="SET|CONFIG", type=Path, help="a set, or a config (.py)")
    parser.add_argument("--images", metavar="DIR", type=Path, help="the set's image folder, if it is somewhere else")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON, naming every file concerned")


def _check_config(path: Path) -> "Findings":
    register()
    from mmengine.logging import MMLogger

    from cddmsl.datasets.checking import examine
    from cddmsl.experiment.checks import audit

    # MMEngine logs to standard output, where it would repeat the report and spoil the JSON.
    logger = MMLogger.get_current_instance()
    logger.disabled = True
    try:
        audited = audit(path)
    finally:
        logger.disabled = False
    return examine(list(audited.sets.values()), audited.images, audited.problems, audited.warnings)


def run(args: argparse.Namespace) -> int:
    from cddmsl.datasets.checking import check_set

    target = args.target.expanduser().absolute()
    if target.suffix == ".py" and args.images:
        raise InputError("--images is for a set. In a config, give the set the option `images`.")
    images = args.images and args.images.expanduser().absolute()
    findings = _check_config(target) if target.suffix == ".py" else check_set(target, images)
    if args.json:
        print(json.dumps({key: value for key, value in asdict(findings).items() if key != "report"}, indent=2))
    else:
        print(findings.report)
    return 1 if findings.problems else 0
