"""See on drawn scenes what unlabelled images add; no data set is needed.

One detector learns from labelled clear scenes alone, one also from unlabelled hazy ones (CDDMSL+), and an oracle from
the hazy ones with their labels. All are also scored at dusk, a look that none has seen. CLIP and OWL-ViT (about 1 GB)
are downloaded once. An interrupted demo goes on where it stopped.

  cddmsl demo --out my_demo
"""

import argparse
from pathlib import Path
from typing import Any

from cddmsl.cli.options import register


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("work_dirs/demo"), help="default: %(default)s")


def run(args: argparse.Namespace, **sizes: Any) -> None:
    """`sizes` are further arguments of `run_demo`."""
    register()
    from cddmsl.common.terminal import command_line
    from cddmsl.demo.experiment import run_demo
    from cddmsl.demo.scenes import LOOKS
    from cddmsl.evaluation.results import load_results
    from cddmsl.report.building import build_tables
    from cddmsl.report.page import write_page, write_run_page

    def report(runner: Any, scored: object) -> None:
        write_run_page(runner.cfg, runner.settings.work_dir, training_set=runner.train_dataloader.dataset)

    runs, checkpoint, picture = run_demo(args.out, report, **sizes)
    results = load_results(runs)
    page = write_page(results, build_tables(results), args.out)
    scores = {(result.run.method, result.benchmark.domain): result.mean.value for result in results}
    print(f"\n{'AP50':<12}" + "".join(f"{look:>8}" for look in LOOKS))
    for method in dict.fromkeys(method for method, _ in scores):
        print(f"{method:<12}" + "".join(f"{scores[method, look]:>8.1f}" for look in LOOKS))
    print(f"\nDetections: {picture}")
    print(f"Next: {command_line('predict', checkpoint, args.out / 'scenes' / 'dusk', '--out', 'results')}")
    print(f"Open the report in a browser: {page.absolute().as_uri()}")
