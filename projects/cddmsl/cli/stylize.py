"""Write a twin of each picture: a copy in another style, made by a CycleGAN generator or without training.

Twins have their source's size and name, so dict(type="FolderTwins", path=OUT) pairs them.
Run the same command again to finish an interrupted one.

  cddmsl stylize data/voc --generator work_dirs/cyclegan_photo_art/generators.pth --out data/dt_paintings
  cddmsl stylize my_photos --style my_paintings --out my_twins
"""

import argparse
from pathlib import Path

from cddmsl.cli.options import add_exif, add_precision
from cddmsl.common.errors import InputError

STYLISERS = ("colour", "detail")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SET|DIR", type=Path, help="a set means its training split")
    parser.add_argument("--out", required=True, metavar="DIR", type=Path)
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--generator", metavar="FILE", type=Path, help="a CycleGAN checkpoint, or a *_net_G*.pth")
    way.add_argument("--style", metavar="DIR|SET", type=Path, help="each twin takes the look of one of these pictures")
    parser.add_argument("--reverse", action="store_true", help="give unlabelled pictures the labelled style")
    parser.add_argument("--stylisers", nargs="+", choices=STYLISERS, help="for --style, in order (default: both)")
    parser.add_argument("--max-side", metavar="N", type=int, help="stylise larger pictures at this size")
    add_exif(parser)
    add_precision(parser)


def run(args: argparse.Namespace) -> None:
    if args.style and (args.reverse or args.precision):
        raise InputError("--reverse and --precision go with --generator. Remove them, or give a generator.")
    if args.generator and args.stylisers:
        raise InputError("--stylisers goes with --style. Remove it, or give pictures of the style.")
    if args.max_side is not None and args.max_side < 1:
        raise InputError(f"--max-side is a number of pixels, not {args.max_side}.")
    from cddmsl.stylize.translators import GeneratorTranslator, StyleTranslator
    from cddmsl.stylize.writing import Translator, find_pictures, write_twins

    translator: Translator
    if args.generator:
        translator = GeneratorTranslator(args.generator, args.reverse, args.precision or "auto")
    else:
        problems: list[str] = []
        styles = find_pictures(args.style, args.out, problems)
        if problems:
            raise InputError(*problems)
        translator = StyleTranslator(styles, args.stylisers or STYLISERS)
    written, kept = write_twins(args.sources, args.out, translator, args.max_side, args.exif)
    print(f"Wrote {written:,} twins to {args.out}" + (f"; {kept:,} were there already." if kept else "."))
    print(f'In a config: dict(type="FolderTwins", path="{args.out.absolute()}")')
