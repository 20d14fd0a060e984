"""Turn finished runs into a report page and the paper's tables.

Each run is a work folder that `cddmsl train` or `cddmsl test` has scored. The tables are printed as Markdown, and
written as Markdown, CSV and LaTeX beside report.html. Given a run with unlabelled images and one without, the page
says whether they helped.

cddmsl report work_dirs/night work_dirs/night_source_only
cddmsl report work_dirs/* --paper --out tables
"""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a work folder, or its metrics.json")
    parser.add_argument("--out", type=Path, default=Path("report"), metavar="DIR", help="default: report/")
    parser.add_argument("--paper", action="store_true", help="add the paper's figures where a run has its setting")


def run(args: argparse.Namespace) -> None:
    from cddmsl.evaluation.files import PAGE
    from cddmsl.evaluation.results import load_results
    from cddmsl.report.building import build_tables
    from cddmsl.report.page import page_text
    from cddmsl.report.published import published_beside
    from cddmsl.report.writing import markdown, write_report

    results = load_results(args.runs)
    published = published_beside(results) if args.paper else []
    tables = build_tables(results + published)
    write_report(tables, page_text(results + published, tables), args.out)
    # Markdown shows a character reference as the character, so a terminal that lacks one loses nothing.
    encoding = sys.stdout.encoding or "utf-8"
    print(markdown(tables).encode(encoding, "xmlcharrefreplace").decode(encoding), end="")
    if args.paper and not published:
        print("The paper's figures are left out: no full run has its training domains and test sets.", file=sys.stderr)
    print(f"Report: {args.out / PAGE}", file=sys.stderr)  # Standard output is the Markdown alone.
