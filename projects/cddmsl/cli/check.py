"""Read a set or a config's data, decode every image, and list every problem.

A SET is a COCO JSON file, a VOC folder or split list, a YOLO data.yaml, a Cityscapes split folder, BDD100k labels or a
folder of images. Where it has several splits, all are read. The exit status is 1 if training or testing would fail.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="SET|CONFIG", type=Path, help="a set, or a config (.py)")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON, naming every file concerned")


def run(args: argparse.Namespace) -> int:
    from cddmsl.datasets.checking import check_set, examine

    target = args.target.expanduser().absolute()
    if target.suffix == ".py":
        import cddmsl.registration  # noqa: F401
        from cddmsl.engine.preflight import audit

        audited = audit(target)
        findings = examine(list(audited.sets.values()), audited.images, audited.problems, audited.warnings)
    else:
        findings = check_set(target)
    if args.json:
        print(json.dumps({key: value for key, value in asdict(findings).items() if key != "report"}, indent=2))
    else:
        print(findings.report)
    return 1 if findings.problems else 0
