"""The `cddmsl` command. Each command's module has `add_arguments` and `run`, and imports heavy libraries in `run`."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from cddmsl.common.errors import InputError, is_out_of_memory
from cddmsl.common.printing import escaped_output

COMMANDS = (
    "init",
    "train",
    "test",
    "predict",
    "check",
    "compare",
    "report",
    "train-mapper",
    "caption",
    "stylize",
    "convert",
    "demo",
)
_EXAMPLES = """examples:
  cddmsl init --labelled day/data.yaml --unlabelled night/ --out night.py
  cddmsl train night.py
  cddmsl predict work_dirs/night/detector.pth photos/ --out results/
  cddmsl demo           # needs no data
  cddmsl train --help   # each command's options and examples"""
# How Python and MMEngine report a misspelt key and a misspelt type.
_CONFIG_TYPO = re.compile(r"\S+ got an unexpected keyword argument '.*?'|[\w.]+ is not in the [\w: ]+ registry")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cddmsl",
        description="Train a detector on one labelled domain and unlabelled pictures of another.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"cddmsl {version('cddmsl')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"cddmsl.cli.{name.replace('-', '_')}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about.splitlines()[0], description=about, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    typed = list(sys.argv[1:] if argv is None else argv)  # For advice that repeats the command.
    args = parser.parse_args(typed, argparse.Namespace(typed=typed))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Class names must print in any locale.
    with escaped_output():
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    try:
        status = args.run(args) or 0
        if getattr(args, "launcher", "none") != "none":
            import_module("cddmsl.engine.launch").exit_together(status)
        return status
    except (InputError, OSError) as error:
        # torch puts a loader worker's traceback in front of the message.
        message = str(error).rpartition("cddmsl.common.errors.InputError: ")[2].rstrip()
        print(f"cddmsl {args.command}: {message}", file=sys.stderr)
        return 1
    except (TypeError, KeyError) as error:
        if not (hasattr(args, "config") and (typo := _CONFIG_TYPO.search(str(error)))):
            raise
        print(f"cddmsl {args.command}: {typo[0]}. Correct it in {args.config} or --cfg-options.", file=sys.stderr)
        return 1
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        print(f"cddmsl {args.command}: Ran out of memory. Close other jobs, or use smaller images.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
