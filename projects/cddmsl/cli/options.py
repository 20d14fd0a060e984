"""The options that several commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmengine import Config


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision", choices=("auto", "fp32", "bf16", "fp16"), help="auto, the default, takes the fastest safe type"
    )


def add_exif(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-exif", dest="exif", action="store_false", help="take pixels as stored, not as displayed")


class _ConfigOptions(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option: str | None = None) -> None:
        from mmengine import DictAction  # Imports torch, which `--help` must not wait for.

        if bad := [value for value in values if "=" not in value]:
            parser.error(f"--cfg-options takes KEY=VALUE, not {bad[0]!r}")
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    """The config, and the flags of MMDetection's tools."""
    parser.add_argument("config", metavar="CONFIG", type=Path)
    parser.add_argument("--work-dir", help="for logs, checkpoints and scores (default: work_dirs/<config name>)")
    parser.add_argument(
        "--cfg-options", nargs="+", action=_ConfigOptions, metavar="KEY=VALUE", help="override settings"
    )
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm"), default="none")
    parser.add_argument("--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS)
    add_precision(parser)


def start_job(args: argparse.Namespace, folder_suffix: str = "") -> "Config":
    """The config with the flags applied. The process group is running afterwards."""
    from mmengine.registry import init_default_scope

    import cddmsl.registration  # noqa: F401
    from cddmsl.engine.config import read_config
    from cddmsl.engine.launch import start_process_group

    cfg = read_config(args.config, args.cfg_options)
    cfg.work_dir = args.work_dir or f"{cfg.get('work_dir') or Path('work_dirs', args.config.stem)}{folder_suffix}"
    cfg.launcher = args.launcher
    if args.precision:
        cfg.model.precision = args.precision
    if args.local_rank is not None:
        os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    if args.launcher != "none":
        start_process_group(args.launcher, cfg.env_cfg.get("dist_cfg", {}))
    init_default_scope("mmdet")
    return cfg
