"""Train the v2l mapper for a config's encoder, against a frozen GPT-2.

The config's `mapper` section holds the defaults.

  cddmsl train-mapper configs/cddmsl_city_foggy.py --captions coco/annotations/captions_train2017.json
  cddmsl train-mapper my_config.py --captions labels --size small
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

from cddmsl.cli.options import add_job_arguments, start_job
from cddmsl.common.errors import InputError
from cddmsl.common.paths import CONFIGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "--captions",
        metavar="FILE|labels",
        help="COCO's or Karpathy's JSON, Flickr8k.token.txt, or `labels` for sentences made of the detection labels",
    )
    parser.add_argument("--images", metavar="DIR", type=Path, help="the captions' pictures (default: beside the file)")
    parser.add_argument("--size", choices=("paper", "small"), help="the network and its schedule; small suits a CPU")
    parser.add_argument("--iters", type=int, help="training steps")
    parser.add_argument("--out", metavar="FILE", type=Path, help="default: mapper.pth in the work folder")
    parser.add_argument("--resume", action="store_true", help="go on from the newest checkpoint")


def run(args: argparse.Namespace) -> None:
    cfg = start_job(args)
    from mmengine import Config, dist

    from cddmsl.captioning.captions import LABELS
    from cddmsl.captioning.training import train_mapper
    from cddmsl.common.terminal import command_line
    from cddmsl.engine.work_folder import lock_folder
    from cddmsl.experiment.settings import derive, own_mapper

    if not (cfg.get("mapper") and cfg.model.get("v2l")):
        raise InputError(f"{args.config} uses no mapper. Give a config with `mapper` and `model.v2l`.")
    if args.size:
        sized = Config.fromfile(CONFIGS / "_base_" / "mappers" / f"{args.size}.py").mapper
        sized.model.language_model = cfg.mapper.model.language_model
        cfg.mapper = {**sized, "captions": cfg.mapper.captions}
    if args.captions:
        cfg.mapper.captions = {"path": LABELS if args.captions == LABELS else str(Path(args.captions).absolute())}
    if args.images:
        cfg.mapper.captions.images = str(args.images.absolute())
    if args.iters:
        cfg.mapper.train_cfg.max_iters = args.iters
    out = (args.out or own_mapper(cfg)).absolute()
    if not out.suffix:
        raise InputError(f"--out names a file, such as {out / 'mapper.pth'}.")
    found_by_training = out == own_mapper(cfg) and not cfg.model.v2l.get("checkpoint")
    derive(cfg)
    with lock_folder(cfg.work_dir) if out == own_mapper(cfg) else nullcontext():
        if out.exists():
            raise InputError(f"{out} exists, and a run may depend on it. Remove it, or choose another --out.")
        train_mapper(cfg, out, args.resume)
    if dist.is_main_process() and not found_by_training:
        print(f"Next: {command_line('train', args.config, '--cfg-options', f'model.v2l.checkpoint={out}')}")
