"""Train a detector, and score it on the config's test domains before and after.

cddmsl train night.py
cddmsl train night.py --resume                      # after an interruption
cddmsl train configs/cddmsl_city_foggy.py --trial   # does it fit, and how long will it take?
"""

import argparse
from functools import partial

from cddmsl.cli.options import add_job_arguments, start_job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument("--resume", nargs="?", const="auto", metavar="CKPT", help="go on from CKPT, or the newest one")
    parser.add_argument("--from-burn-in", metavar="CKPT", help="start at the joint stage, from a run's burn_in.pth")
    parser.add_argument("--trial", action="store_true", help="two steps of each stage; prints memory and duration")
    parser.add_argument("--amp", dest="precision", action="store_const", const="auto", help="same as --precision auto")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the rate with a changed total batch")


def run(args: argparse.Namespace) -> None:
    cfg = start_job(args, "_trial" if args.trial else "")
    from cddmsl.common.terminal import command_line
    from cddmsl.experiment import stages
    from cddmsl.report.summary import conclude

    if args.resume == "auto":
        cfg.resume = "auto"
    elif args.resume:
        cfg.resume, cfg.load_from = True, args.resume
    if args.from_burn_in:
        cfg.from_burn_in = args.from_burn_in
    if args.auto_scale_lr:
        cfg.merge_from_dict({"auto_scale_lr.enable": True})
    following = None
    if args.trial:
        cfg.trial = True
        whole_run = command_line(*(word for word in args.typed if word != "--trial"))
        following = whole_run if args.launcher == "none" else "the same command without --trial"
    stages.train(cfg, partial(conclude, next_command=following))
