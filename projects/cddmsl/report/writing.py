"""Tables as Markdown, LaTeX and CSV, in which a user's names stay text."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from cddmsl.common.errors import InputError
from cddmsl.common.paths import written_whole
from cddmsl.common.printing import printable
from cddmsl.evaluation.storing import PAGE
from cddmsl.report.building import Cell, Kind, Number, Record, Table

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


def write_report(tables: Sequence[Table], folder: Path) -> None:
    """Replaces every file of an earlier report, so that none is left over, and refuses to replace any other file."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    names = ["report.tex", "report.md", PAGE, *(f"{kind}.csv" for kind in get_args(Kind))]
    present = [folder / name for name in names if (folder / name).exists()]
    if present and not present[0].read_bytes().startswith(_LATEX_HEADER.encode()):
        raise InputError(f"{present[0]} is not from `cddmsl report`, and would be replaced. Choose another --out.")
    files = {"report.tex": latex(tables), "report.md": markdown(tables)}
    for kind in get_args(Kind):
        if records := [record for table in tables if table.kind == kind for record in table.records]:
            files[f"{kind}.csv"] = comma_separated(records)
        else:
            (folder / f"{kind}.csv").unlink(missing_ok=True)
    for name, text in files.items():
        with written_whole(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", newline="")


def markdown(tables: Sequence[Table]) -> str:
    blocks = []
    for table in tables:
        rows = [_texts(table.header, _markdown_text), *(_texts(row, _markdown_text) for row in _rows(table))]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        layout = list(zip(widths, _numeric_columns(table), strict=True))
        rows.insert(1, ["-" * (width - 1) + (":" if numeric else "-") for width, numeric in layout])
        lines = [
            " | ".join(
                text.rjust(width) if numeric else text.ljust(width)
                for text, (width, numeric) in zip(row, layout, strict=True)
            )
            for row in rows
        ]
        blocks += [
            f"## {_markdown_text(table.title)}",
            "\n".join(f"| {line} |" for line in lines),
            "\n".join(f"- {_markdown_text(note)}" for note in table.notes),
        ]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Table]) -> str:
    lines = [_LATEX_HEADER]
    for table in tables:
        columns = "".join("r" if numeric else "l" for numeric in _numeric_columns(table))
        lines += [
            "",
            r"\begin{table}[htbp]",
            rf"\caption{{{_latex_text(table.title)}}}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
        ]
        groups: list[Sequence[Sequence[Cell]]] = [[table.header], *table.groups]
        for number, group in enumerate(groups):
            lines.append(r"\midrule" if number else r"\toprule")
            lines += [" & ".join(_texts(row, _latex_text)) + r" \\" for row in group]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\par\smallskip\raggedright\footnotesize"]
        lines += [_latex_text(note) + r"\par" for note in table.notes]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def comma_separated(records: Sequence[Record]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for record in records:
        writer.writerow({key: _csv_text(cell) if isinstance(cell, str) else cell for key, cell in record.items()})
    return text.getvalue()


def _rows(table: Table) -> list[list[Cell]]:
    return [row for group in table.groups for row in group]


def _numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(cell, Number) for cell in column) for column in zip(*_rows(table), strict=True)]


def _texts(row: Sequence[Cell], escape: Callable[[str], str]) -> list[str]:
    return ["-" if cell is None else escape(str(cell)) for cell in row]


def _markdown_text(text: str) -> str:
    return html.escape(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text)), quote=False)


def _latex_text(text: str) -> str:
    # TeX would join "--" into a dash and ",," into a quotation mark.
    return re.sub(r"([-,])(?=\1)", r"\1{}", printable(text).translate(_LATEX_TEXT))


def _csv_text(text: str) -> str:
    """Spreadsheets evaluate a cell that starts like a formula, even a quoted one, unless an apostrophe leads."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
