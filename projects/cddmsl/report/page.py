"""The report as one HTML file, which needs no script and asks the network for nothing."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from cddmsl.common.paths import written_whole
from cddmsl.common.printing import printable
from cddmsl.datasets.protocols import PROTOCOLS
from cddmsl.evaluation import results
from cddmsl.evaluation.failures import SIZE_LIMITS
from cddmsl.evaluation.results import Benchmark, Result, Run, load_results
from cddmsl.evaluation.storing import PAGE
from cddmsl.evaluation.structs import save_struct
from cddmsl.prediction.fonts import font_faces
from cddmsl.report import answers, charts, pictures
from cddmsl.report.building import Number, Table
from cddmsl.report.folders import Folder, open_folder, open_folders

if TYPE_CHECKING:
    from mmengine import Config

    from cddmsl.datasets.pairs import PairDataset

_MOST_DETAILED = 12  # Pairs of a run and a test domain that get curves, class tables and pictures.


def write_run_page(
    cfg: "Config", work_dir: Path, tested: bool = False, training_set: "PairDataset | None" = None
) -> Path:
    """Write the page of the training, or with `tested` the test, that has just finished with the config `cfg`.

    Its pictures are also stored in the work folder, where `cddmsl report` finds them. A training takes the twin pairs
    from `training_set`, and a test keeps the stored ones.
    """
    from cddmsl.report.picturing import update_pictures  # Imports torch, which `cddmsl report` does without.

    places = [place for place in (work_dir, work_dir / results.START) if (place / results.FILE_NAME).exists()]
    scored = load_results(places[:1])
    untested = Run(cfg.get("method") or work_dir.resolve().name, folder=str(work_dir))
    folder = open_folder(scored[0].run.trained if scored else untested, scored)
    update_pictures(cfg, folder, None if tested else training_set)
    save_struct(folder.path / pictures.FILE_NAME, folder.pictures)
    return _write([folder], [], work_dir / PAGE)


def write_page(scored: Sequence[Result], tables: Sequence[Table], out: Path) -> Path:
    """Write the page of one run or several into the folder `out`. It shows those of `tables` that compare runs."""
    rows = {result.run.trained for result in scored}
    return _write(open_folders(scored), [t for t in tables if t.kind != "classes" and len(rows) > 1], out / PAGE)


def _write(folders: Sequence[Folder], tables: Sequence[Table], file: Path) -> Path:
    # The runs with unlabelled images are what the page is about, so they come first and are detailed first.
    adapted = [folder for folder in folders if folder.run.unlabelled]
    ordered = adapted + [folder for folder in folders if not folder.run.unlabelled]
    pairs = [(folder.number, domain) for folder in ordered for domain in folder.final or [None]][:_MOST_DETAILED]
    benchmarks: dict[Benchmark, list[tuple[Folder, Result]]] = {}
    for folder in folders:
        for domain, final in folder.final.items():
            rows = benchmarks.setdefault(final.benchmark, [])
            rows += [(folder, result) for result in (folder.start.get(domain), final) if result]
    render = partial(
        _render,
        folders=ordered,
        answered=[(folder, answers.answer(folder, folders)) for folder in adapted or folders],
        detailed=pairs,
        benchmarks=benchmarks,
        tables=tables,
        several=len(folders) > 1,
    )
    text = render(faces="")
    if faces := font_faces(text):  # The reader's browser may have no font for the letters of a name.
        text = render(faces=faces)
    with written_whole(file) as unfinished:
        unfinished.write_text(text, encoding="utf-8", newline="")
    return file


def _render(faces: str, **content: Any) -> str:
    style = (files(__package__) / "templates" / "page.css").read_text(encoding="utf-8") + faces
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return _template().render(style=Markup(style), style_hash=style_hash, **content)


def _shown(value: Any) -> Any:
    """Names can hold control characters, and bytes of file names that UTF-8 cannot carry."""
    plain = isinstance(value, str | PurePath) and not isinstance(value, Markup)
    return printable(str(value)) if plain else value


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        answers=answers,
        charts=charts,
        protocols=PROTOCOLS,
        size_limits=SIZE_LIMITS,
    )
    environment.filters.update(
        points=lambda value: str(Number(value)),
        signed=lambda value: f"{round(value, 1) + 0.0:+.1f}",
        thousands="{:,}".format,
        share="{:.0%}".format,
        file_name=lambda path: PurePath(path).name,
    )
    environment.tests["figure"] = lambda cell: not isinstance(cell, str)
    return environment.get_template("page.html")
