"""The `cddmsl` command. Each command's module has `add_arguments` and `run`, and imports heavy libraries in `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from cddmsl.errors import InputError

COMMANDS = ("train", "test", "predict", "check", "compare", "train-mapper", "convert", "demo")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="cddmsl", description="Train a detector on one labelled domain and unlabelled pictures of another."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"cddmsl.cli.{name.replace('-', '_')}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about.splitlines()[0], description=about, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        return args.run(args) or 0
    except (InputError, OSError) as error:
        # torch puts a loader worker's traceback in front of the message.
        message = str(error).rpartition("cddmsl.errors.InputError: ")[2].rstrip()
        print(f"cddmsl {args.command}: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
