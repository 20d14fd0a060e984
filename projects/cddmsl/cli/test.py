"""Score a checkpoint on each test domain, and keep the scores with it.

The scores of RUN/detector.pth are added to RUN/metrics.json, and those of another file go into scores/ beside it.
--work-dir names another place. No earlier score is replaced.

cddmsl test configs/cddmsl_city_foggy.py work_dirs/cddmsl_city_foggy/detector.pth --domains foggy
cddmsl test my_config.py detector.pth --test night=night/instances.json
cddmsl test my_config.py --test night=night/instances.json   # the untrained detector, into start/
"""

import argparse
from functools import partial
from pathlib import Path

from cddmsl.cli.options import add_job_arguments, start_job
from cddmsl.common.errors import InputError


def _named_set(text: str) -> tuple[str, dict]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise argparse.ArgumentTypeError(f"expected NAME=SET, not {text!r}")
    return name, {"path": str(Path(path).expanduser().absolute())}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument("checkpoint", metavar="CKPT", nargs="?", help="default: the detector that training starts from")
    parser.add_argument("--domains", nargs="+", metavar="NAME", help="score only these")
    parser.add_argument(
        "--test", nargs="+", action="extend", type=_named_set, default=[], metavar="NAME=SET", help="add test domains"
    )
    parser.add_argument("--show-dir", help="save each image with its detections, in this folder of the log folder")


def run(args: argparse.Namespace) -> None:
    cfg = start_job(args)
    from cddmsl.datasets import sets
    from cddmsl.datasets.domains import split_domain
    from cddmsl.experiment import stages
    from cddmsl.experiment.settings import is_detector
    from cddmsl.report.summary import conclude

    if not is_detector(cfg):
        raise InputError(f"{args.config} is no detector's config, so it has nothing to score.")
    added = dict(args.test)
    domains = {name: spec for name, spec in cfg.test_dataloader.dataset.domains.items() if spec} | added
    if unknown := [name for name in args.domains or () if name not in domains]:
        raise InputError(f"There is no test domain {unknown[0]!r}. Choose from {', '.join(domains)}.")
    asked = [*(args.domains or ()), *added]
    cfg.test_dataloader.dataset.domains = {name: domains[name] for name in (asked if args.domains else domains)}
    if absent := [line for name in asked for line in sets.missing(split_domain(domains[name])[0])]:
        raise InputError(*absent)
    if args.show_dir:
        cfg.default_hooks.visualization.update(draw=True, test_out_dir=args.show_dir)
    stages.test(cfg, args.checkpoint, partial(conclude, tested=True))
