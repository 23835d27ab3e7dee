"""Tables for a spreadsheet and for LaTeX. In both, a user's text stays text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.labels import one_line
from pylod.report.cells import Table

_LONGEST_CELL = 32_767  # Excel's limit
_ROWS_PER_PAGE = 40
_PREAMBLE = "% These tables need \\usepackage{array,booktabs,longtable}.\n\n"
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # after \\ they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}"}
    | {"χ": r"$\chi$", "²": "$^2$", "×": r"$\times$", "≤": r"$\le$", "→": r"$\to$"}
)


def write_workbook(tables: Sequence[Table], path: Path) -> None:
    """A sheet for each table: its caption, and then its numbers at full precision."""
    from openpyxl.styles import Alignment, Font

    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        for table in tables:
            cells = table.numbers.rename(columns=str).rename(columns=_for_excel).map(_for_excel)
            cells.to_excel(workbook, sheet_name=table.name, index=False, startrow=2)
            sheet = workbook.sheets[table.name]
            for column in sheet.iter_cols(min_row=3):
                texts = [cell for cell in column if isinstance(cell.value, str) and cell.value]
                for cell in texts:
                    cell.data_type = "s"  # or "=1+1" would be a formula, and "#N/A" an error
                    cell.alignment = Alignment(wrap_text=True, vertical="top")
                width = max((len(line) for x in texts for line in x.value.split("\n")), default=0)
                sheet.column_dimensions[column[0].column_letter].width = min(max(width + 2, 12), 70)
                column[0].font = Font(bold=True)
            sheet["A1"], sheet.freeze_panes = _for_excel(table.caption), "A4"


def _for_excel(cell: Any) -> Any:
    if isinstance(cell, int | float | np.number | np.bool_) or cell is None:
        return cell
    return "\n".join(map(one_line, str(cell).split("\n")))[:_LONGEST_CELL]


def latex_text(tables: Sequence[Table]) -> str:
    return _PREAMBLE + "\n".join(map(_latex_table, tables))


def _latex_table(table: Table) -> str:
    headings = [_for_latex(heading) for heading, _ in table.columns]
    cells = pd.DataFrame([list(map(_for_latex, own)) for _, own in table.columns]).T
    widths = [max(map(len, own), default=0) for _, own in table.columns]
    is_long = [width > 30 and not table.is_number(i) for i, width in enumerate(widths)]
    paragraph = (
        f">{{\\raggedright\\arraybackslash}}p{{{0.4 / max(sum(is_long), 1):.2f}\\linewidth}}"
    )
    formats = [
        "r" if table.is_number(i) else paragraph if long else "l" for i, long in enumerate(is_long)
    ]
    styled = cells.style.hide().relabel_index(
        [h.replace("{", "{{").replace("}", "}}") for h in headings], axis="columns"
    )
    return styled.to_latex(
        column_format="".join(formats),
        caption=_for_latex(table.caption),
        label=f"tab:{table.name}",
        hrules=True,
        environment="longtable" if len(cells) > _ROWS_PER_PAGE else "table",
    )


def _for_latex(text: str) -> str:
    return one_line(text.replace("\n", "; ")).translate(_LATEX)
