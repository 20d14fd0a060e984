"""The options that several commands share."""

import argparse
import gc
import os
import warnings
from functools import cache
from importlib import import_module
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


@cache
def register() -> None:
    """Import the stack and fill its registries. The collector would search their objects for a second, in vain."""
    gc.disable()
    import_module("cddmsl.registration")
    gc.freeze()
    gc.enable()


def start_job(args: argparse.Namespace, folder_suffix: str = "") -> "Config":
    """The config with the flags applied. The process group is running afterwards."""
    register()
    from mmengine.logging import MMLogger
    from mmengine.registry import init_default_scope

    from cddmsl.common import terminal
    from cddmsl.engine.launch import start_process_group
    from cddmsl.experiment.scoring import default_work_dir
    from cddmsl.experiment.settings import read_config

    cfg = read_config(args.config, args.cfg_options)
    cfg.work_dir = args.work_dir or f"{default_work_dir(cfg)}{folder_suffix}"
    cfg.launcher, cfg.resume_command = args.launcher, None
    if "resume" in args and args.launcher == "none":
        cfg.resume_command = terminal.command_line(*args.typed, *["--resume"] * (args.resume not in (True, "auto")))
    if args.precision:
        cfg.model.precision = args.precision
    if args.local_rank is not None:
        os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    if args.launcher != "none":
        start_process_group(args.launcher, cfg.env_cfg.get("dist_cfg", {}))
    terminal.take_over(MMLogger.get_current_instance())  # It prints until a runner brings its own.
    warnings.showwarning = terminal.log_warning
    init_default_scope("mmdet")
    return cfg
