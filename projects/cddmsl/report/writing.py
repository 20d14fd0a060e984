"""Tables as Markdown, LaTeX and CSV, in which a user's names stay text."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from terminaltables import GithubFlavoredMarkdownTable

from cddmsl.common.output_folder import OutputFolder
from cddmsl.common.printing import printable
from cddmsl.evaluation.files import PAGE
from cddmsl.report.building import Cell, Kind, Record, Table

# An underscore inside a word starts no emphasis, and paths read better in a terminal without the backslash.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_HEADER = r"% For \input. Needs \usepackage{booktabs,graphicx}."
_LATEX_TEXT = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "#$%&_{}"},
        # At the start of a row these would be taken as an argument of the line break before it.
        **{letter: f"{{{letter}}}" for letter in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",  # The default text font has no straight double quote.
        "/": r"/\allowbreak{}",  # Paths are longer than a line.
        "†": r"\dag{}",
        "‡": r"\ddag{}",
    }
)


def write_report(tables: Sequence[Table], page: str, out: Path) -> None:
    """Replaces every file of an earlier report, so that none is left over, and refuses to replace any other file."""
    files = {"report.tex": latex(tables), "report.md": markdown(tables), PAGE: page}
    for kind in get_args(Kind):
        files[f"{kind}.csv"] = _csv([record for table in tables if table.kind == kind for record in table.records])
    folder, tex = OutputFolder(out, "report"), out / "report.tex"
    # A report that was copied without its hidden ledger, or that never had one, is known by its first line.
    if folder.written or not (tex.is_file() and tex.read_bytes().startswith(_LATEX_HEADER.encode())):
        folder.require_free(map(Path, files))
    for name, text in files.items():
        if text:
            with folder.writing(Path(name), replace=True) as partial:
                partial.write_text(text, encoding="utf-8", newline="")
        else:
            (out / name).unlink(missing_ok=True)


def markdown(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        rows = [_texts(row, _markdown_text) for row in table.rows]
        grid = GithubFlavoredMarkdownTable([_texts(table.header, _markdown_text), *rows])
        grid.justify_columns = {column: "right" for column, numeric in enumerate(table.numeric) if numeric}
        notes = "\n".join(f"- {_markdown_text(note)}" for note in table.notes)
        blocks += [f"## {_markdown_text(table.title)}", grid.table, notes]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    lines = [_LATEX_HEADER]
    for table in tables:
        columns = "".join("r" if numeric else "l" for numeric in table.numeric)
        lines += [
            "",
            r"\begin{table}[htbp]",
            rf"\caption{{{_latex_text(table.title)}}}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _latex_row(table.header),
        ]
        for group in table.groups:
            lines += [r"\midrule", *map(_latex_row, group)]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\par\smallskip\raggedright\footnotesize"]
        lines += [_latex_text(note) + r"\par" for note in table.notes]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _csv(records: Sequence[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(records[:1])  # The first record's keys are the header.
    for record in records:
        writer.writerow(_csv_text(cell) if isinstance(cell, str) else cell for cell in record.values())
    return text.getvalue()


def _texts(row: Sequence[Cell], escape: Callable[[str], str]) -> list[str]:
    return ["-" if cell is None else escape(str(cell)) for cell in row]


def _markdown_text(text: str) -> str:
    return html.escape(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text)), quote=False)


def _latex_row(row: Sequence[Cell]) -> str:
    return " & ".join(_texts(row, _latex_text)) + r" \\"


def _latex_text(text: str) -> str:
    # TeX would join "--" into a dash and ",," into a quotation mark.
    return re.sub(r"([-,])(?=\1)", r"\1{}", printable(text).translate(_LATEX_TEXT))


def _csv_text(text: str) -> str:
    """Spreadsheets evaluate a cell that starts like a formula, even a quoted one, unless an apostrophe leads."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
