"""Train a detector, then score it on the config's test domains.

cddmsl train configs/cddmsl_photo_art.py
cddmsl train configs/cddmsl_city_foggy.py --trial
"""

import argparse
from pathlib import Path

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
    from cddmsl.engine import checkpoints, jobs, trial
    from cddmsl.engine.config import is_detector
    from cddmsl.engine.exports import FINAL

    if args.resume == "auto":
        # A fine-tuning run that has saved nothing yet still starts from its `load_from`.
        if checkpoints.resumable(cfg.work_dir) or not cfg.get("load_from"):
            cfg.resume, cfg.load_from = True, None
    elif args.resume:
        cfg.resume, cfg.load_from = True, args.resume
    if args.from_burn_in:
        cfg.from_burn_in = args.from_burn_in
    if args.auto_scale_lr:
        cfg.merge_from_dict({"auto_scale_lr.enable": True})
    if args.trial:
        trial.shorten(cfg)
    scores = jobs.train(cfg)
    if is_detector(cfg):
        jobs.conclude(cfg, Path(cfg.work_dir, FINAL), scored=bool(scores))
