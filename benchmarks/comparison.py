"""Trains and scores every system of the comparison in docs/measurements.md, one run at a time, and prints the table.

    python benchmarks/comparison.py                   # the runs that have no record yet; repeat it after a stop
    python benchmarks/comparison.py owlvit_plus:1     # one system, or one of its seeds
    python benchmarks/comparison.py --table --records benchmarks/records   # the published runs

A record holds a run's minutes and its AP50 on each resample of each test set, which is all that the table needs.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cddmsl.common.paths import CONFIGS, written_whole
from cddmsl.datasets.sets import unlabelled_images
from cddmsl.evaluation.matches import load_matches
from cddmsl.evaluation.scores import interval, score
from cddmsl.experiment.settings import Settings, read_config, resolve_config
from cddmsl.teaching.labelling import Labeller

SHIFTED = ("paintings", "drawings", "weather", "sandstorm")
SETS = ("voc", *SHIFTED)
NOT_SCORED = [f"test_dataloader.dataset.domains.{name}=None" for name in SETS]
RESNET, OWLVIT = "comparison/resnet_burn_in", "comparison/owlvit_burn_in"


class System(NamedTuple):
    """`burn_in` is the config whose burn-in it shares, if any."""

    title: str
    config: str
    burn_in: str | None
    seeds: tuple[int, ...] = (0,)


SYSTEMS = {
    "resnet_source": System("ResNet, source only (R-CLIP)", "comparison/resnet_source", RESNET, (0, 1)),
    "resnet_dva": System("ResNet, DVA", "comparison/resnet_dva", RESNET),
    "resnet_caption_pl": System("ResNet, Caption-PL", "comparison/resnet_caption_pl", RESNET),
    "resnet_adaptive_mt": System("ResNet, Adaptive MT", "comparison/resnet_adaptive_mt", RESNET),
    "resnet_cddmsl": System("ResNet, CDDMSL", "cddmsl_photo_art_weather", RESNET),
    "resnet_fair": System("ResNet, fair baseline", "comparison/resnet_fair", RESNET, (0, 1)),
    "resnet_plus": System("ResNet, CDDMSL+ taught by OWL-ViT", "cddmsl_plus_photo_art_weather", None, (0, 1)),
    "owlvit_source": System("OWL-ViT, source only and fair baseline", "owlvit_photo", OWLVIT, (0, 1)),
    "owlvit_plus": System("OWL-ViT, CDDMSL+", "cddmsl_plus_owlvit_photo_art_weather", OWLVIT, (0, 1)),
    "owlvit_language": System("OWL-ViT, CDDMSL+ with the language terms", "comparison/owlvit_language", OWLVIT),
}
CONTRASTS = [
    ("resnet_cddmsl", "resnet_source"),
    ("resnet_plus", "resnet_cddmsl"),
    ("resnet_plus", "resnet_source"),
    ("resnet_plus", "resnet_fair"),
    ("owlvit_plus", "owlvit_source"),
    ("owlvit_language", "owlvit_plus"),
]


def cddmsl(command: str, config: str, folder: Path, *words: object, options: list[str] | None = None) -> float:
    """Returns the processor's minutes, with those of earlier attempts. Unlike the clock's, other jobs add none."""
    line = [Path(sys.executable).with_name("cddmsl"), command, CONFIGS / f"{config}.py", *words, "--work-dir", folder]
    folder.mkdir(parents=True, exist_ok=True)
    spent, before = folder / f"{command}_minutes.txt", os.times()
    try:
        subprocess.run([*map(str, line), "--cfg-options", "score_start=False", *(options or ())], check=True)
    finally:
        after = os.times()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        with spent.open("a") as file:
            print(seconds / 60, file=file)
    return float(np.loadtxt(spent).sum())


def burn_in(config: str, work: Path) -> Path:
    if not (file := work / Path(config).name / "burn_in.pth").exists():
        cddmsl("train", config, file.parent, "--resume", options=NOT_SCORED)
    return file


def mapper(system: System, work: Path) -> Path:
    """Trained apart, so that it counts in no run's minutes. Each detector's encoder has its own."""
    if not (file := work / f"{Path(str(system.burn_in)).name}_mapper" / "mapper.pth").exists():
        cddmsl("train-mapper", system.config, file.parent, "--resume")
    return file


def teacher(settings: Settings, work: Path) -> Path:
    """Its labels are cached here, or the first run that needs them would count their minutes."""
    cfg = settings.config
    labeller = Labeller(file := burn_in(OWLVIT, work), settings.teacher.tiles, cfg.model.precision)
    for spec in cfg.train_dataloader.dataset.taught.values():
        labeller.label_all(unlabelled_images(spec), exif=True)
    return file


def run(system: System, seed: int, folder: Path, record: Path) -> None:
    work, cfg = folder.parent, read_config(CONFIGS / f"{system.config}.py")
    options = [f"randomness.seed={seed}", *NOT_SCORED]
    settings = resolve_config(cfg)
    if settings.own_mapper:
        options.append(f"model.v2l.checkpoint={mapper(system, work)}")
    if settings.teacher:
        options.append(f"teacher.checkpoint={teacher(settings, work)}")
    start = ["--from-burn-in", burn_in(system.burn_in, work)] if system.burn_in else []
    minutes = cddmsl("train", system.config, folder, "--resume", *start, options=options)
    shared = cfg.train_cfg.burn_in_iters if start else 0
    steps = (shared, cfg.train_cfg.max_iters - shared)
    cddmsl("test", system.config, folder, folder / "detector.pth", options=["model.tiles.most=0"])
    matches = load_matches(folder)
    samples = {name: score(matches[name], seed=n, only_ap50=True).means["AP50"] for n, name in enumerate(SETS)}
    with written_whole(record) as partial, partial.open("wb") as file:
        np.savez_compressed(
            file, minutes=minutes, steps=steps, **{key: own.astype("f4") for key, own in samples.items()}
        )


def records_of(name: str, records: Path) -> list[dict[str, np.ndarray]]:
    files = [records / f"{name}_{seed}.npz" for seed in SYSTEMS[name].seeds]
    runs = [dict(np.load(file)) for file in files if file.exists()]
    return [run | {"mean": np.mean([run[key] for key in SHIFTED], 0)} for run in runs]


def table(records: Path) -> str:
    runs = {name: found for name in SYSTEMS if (found := records_of(name, records))}
    columns = [*SETS, "mean"]

    def over_seeds(name: str, key: str) -> np.ndarray:
        return np.mean([run[key] for run in runs[name]], 0)

    rows = [
        ["System", "Steps, shared + own", "Minutes, own", *(f"`{key}`" for key in SETS), "Mean of four", "Each seed"],
        ["---"] * 10,
    ]
    for name, own in runs.items():
        scores = [f"{over_seeds(name, key)[0]:.1f}" for key in columns]
        each = ", ".join(f"{run['mean'][0]:.1f}" for run in own)
        steps = "{:,} + {:,}".format(*own[0]["steps"])
        rows.append([SYSTEMS[name].title, steps, f"{over_seeds(name, 'minutes'):.0f}", *scores, each])
    changes = [["First system", "Second system", "`voc`", "Mean of four"], ["---"] * 4]
    for after, before in CONTRASTS:
        if after in runs and before in runs:
            differences = [over_seeds(after, key) - over_seeds(before, key) for key in ("voc", "mean")]
            cells = ["{:+.1f} ({:+.1f} to {:+.1f})".format(own[0], *interval(own)) for own in differences]
            changes.append([SYSTEMS[after].title, SYSTEMS[before].title, *cells])
    return "\n\n".join("\n".join(f"| {' | '.join(row)} |" for row in part) for part in (rows, changes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    everything = [f"{name}:{seed}" for name, system in SYSTEMS.items() for seed in system.seeds]
    parser.add_argument("runs", nargs="*", metavar="SYSTEM[:SEED]", help=", ".join(SYSTEMS))
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/comparison"))
    parser.add_argument("--records", type=Path, help="by default WORK_DIR/records")
    parser.add_argument("--table", action="store_true", help="train nothing")
    args = parser.parse_args()
    if unknown := set(args.runs) - {*SYSTEMS, *everything}:
        parser.error(f"{min(unknown)} is no run. Choose from {', '.join(everything)}.")
    work = args.work_dir.absolute()
    records = args.records or work / "records"
    for name, seed in (run.split(":") for run in everything if not args.table):
        record = records / f"{name}_{seed}.npz"
        if not record.exists() and (not args.runs or {name, f"{name}:{seed}"} & set(args.runs)):
            run(SYSTEMS[name], int(seed), work / record.stem, record)
    print(table(records))


if __name__ == "__main__":
    main()
