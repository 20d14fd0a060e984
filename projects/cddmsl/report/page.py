"""The report as one HTML file, which needs no script and asks the network for nothing."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cddmsl.common.paths import written_whole
from cddmsl.common.printing import printable
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation.comparison import FEWEST_IMAGES
from cddmsl.evaluation.failures import SIZE_LIMITS
from cddmsl.evaluation.files import METRICS, PAGE, PICTURES, save_json
from cddmsl.evaluation.results import START, Benchmark, Result, Run, load_results
from cddmsl.evaluation.tables import one_decimal
from cddmsl.prediction.fonts import font_faces
from cddmsl.report import answers, charts
from cddmsl.report.building import Table, run_numbers
from cddmsl.report.folders import Folder

if TYPE_CHECKING:
    from mmengine import Config

    from cddmsl.datasets.pairs import PairDataset

_MOST_DETAILED = 12  # Pairs of a run and a test domain that get curves, class tables and pictures.


def write_run_page(cfg: "Config", work_dir: Path, training_set: "PairDataset | None" = None) -> Path:
    """Write the page of the training or test that has just finished with the config `cfg`.

    Its pictures are also stored in the work folder, where `cddmsl report` finds them. The twin pairs come from
    `training_set`. Without one, as after a test, the stored pairs stay.
    """
    from cddmsl.report.pictures import update_pictures  # Imports torch, which `cddmsl report` does without.

    results = load_results([place for place in (work_dir, work_dir / START) if (place / METRICS).exists()][:1])
    untested = Run(cfg.get("method") or work_dir.resolve().name, folder=str(work_dir))
    folder = Folder(results[0].run.trained if results else untested, results)
    update_pictures(cfg, folder, training_set)
    save_json(folder.path / PICTURES, folder.pictures)
    return _save(_render([folder], []), work_dir)


def write_page(results: Sequence[Result], tables: Sequence[Table], out: Path) -> Path:
    return _save(page_text(results, tables), out)


def page_text(results: Sequence[Result], tables: Sequence[Table]) -> str:
    """The page of one run or several. It shows those of `tables` that compare runs."""
    folders = [Folder(run, results, number) for run, number in run_numbers(results).items()]
    several = len({result.run.trained for result in results}) > 1
    return _render(folders, [table for table in tables if several and table.kind != "classes"])


def _save(text: str, folder: Path) -> Path:
    with written_whole(folder / PAGE) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
    return folder / PAGE


def _render(folders: Sequence[Folder], tables: Sequence[Table]) -> str:
    # The runs with unlabelled images are what the page is about, so they come first and are detailed first.
    adapted = [folder for folder in folders if folder.run.unlabelled]
    ordered = adapted + [folder for folder in folders if not folder.run.unlabelled]
    benchmarks: dict[Benchmark, list[tuple[Folder, Result]]] = {}
    for folder in folders:
        for domain, final in folder.final.items():
            rows = benchmarks.setdefault(final.benchmark, [])
            rows += [(folder, result) for result in (folder.start.get(domain), final) if result]
    return _TEMPLATES.get_template("page.html").render(
        folders=ordered,
        answered={folder: answers.Answer(folder, folders) for folder in adapted or folders},
        detailed=[(folder, domain) for folder in ordered for domain in folder.final or [None]][:_MOST_DETAILED],
        benchmarks=benchmarks,
        tables=tables,
        several=len(folders) > 1,
    )


def _as_text(value: Any) -> Any:
    """Names can hold control characters, and bytes of file names that UTF-8 cannot carry."""
    plain = isinstance(value, str | PurePath) and not isinstance(value, Markup)
    return printable(str(value)) if plain else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(answers=answers, charts=charts, protocols=PROTOCOLS, size_limits=SIZE_LIMITS)
_TEMPLATES.globals.update(fewest_images=FEWEST_IMAGES)
_TEMPLATES.filters.update(
    points=one_decimal,
    signed=lambda value: one_decimal(value, "+"),
    thousands="{:,}".format,
    share="{:.0%}".format,
    file_name=lambda path: PurePath(path).name,
    font_faces=font_faces,
    sha256=lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
)
