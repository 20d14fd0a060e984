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
    from mmdet.registry import MODELS
    from mmengine import Config, dist

    from cddmsl.captioning.captions import LABELS
    from cddmsl.captioning.training import train_mapper
    from cddmsl.common.device import choose_device
    from cddmsl.common.terminal import command_line
    from cddmsl.datasets.sets import load_training_sets
    from cddmsl.engine.work_folder import lock_folder
    from cddmsl.experiment import checks
    from cddmsl.experiment.settings import resolve_config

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
    settings = resolve_config(cfg)
    out = (args.out or settings.work_dir / "mapper.pth").absolute()
    if not out.suffix:
        raise InputError(f"--out names a file, such as {out / 'mapper.pth'}.")
    if absent := checks.missing_encoder(settings) + checks.missing_captions(settings):
        raise InputError(*absent)
    with lock_folder(cfg.work_dir) if out == settings.own_mapper else nullcontext():
        if out.exists():
            raise InputError(f"{out} exists, and a run may depend on it. Remove it, or choose another --out.")
        model = MODELS.build({**settings.config.model, "objectives": None}).to(choose_device())
        sets = load_training_sets(settings.labelled, settings.classes) if cfg.mapper.captions.path == LABELS else {}
        train_mapper(settings.config, model, sets, out, args.resume)
    if dist.is_main_process() and out != settings.own_mapper:
        print(f"Next: {command_line('train', args.config, '--cfg-options', f'model.v2l.checkpoint={out}')}")
