"""The report as one HTML file."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from cddmsl.evaluation.report.building import build_tables
from cddmsl.evaluation.report.results import FILE_NAME, load_results
from cddmsl.evaluation.report.writing import markdown


def write_run_page(cfg: Any, work_dir: Path) -> Path:
    """Write the page of the training or test that has just finished with the derived config `cfg`."""
    results = load_results([work_dir]) if (work_dir / FILE_NAME).exists() else []
    template = Environment(loader=PackageLoader(__package__), autoescape=True).get_template("page.html")
    page = work_dir / "report.html"
    page.write_text(template.render(text=markdown(build_tables(results))), encoding="utf-8")
    return page
