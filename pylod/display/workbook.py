"""Tables for a spreadsheet. Numbers keep their full precision, and a user's text stays text."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.labels import printable, width_of
from pylod.display.cells import Table, capitalised

_LONGEST_CELL = 32_767  # Excel's limit
_HEADER_ROW = 3  # below the caption and the note
_NARROWEST, _WIDEST, _PADDING, _NOTE_WIDTH = 9, 70, 3, 110  # in letters
_LINE, _TALLEST_ROW = 16, 409  # in points
_P_VALUE, _EXPONENT = '[<0.0001]"<0.0001";0.0000', "0.00E+00"
_CODES = "item", "level", "class", "group", "time"  # such as the year 2020
# A tiny value in these columns may be in a small unit, and must not show as zero.
_IN_UNITS = "estimate", "coefficient", "stderr", "low", "high", "odds_ratio", "value"
# What a reader calls the columns that many tables have. Any other is named by its own words.
_HEADINGS = {
    "stderr": "SE",
    "low": "95% lower",
    "high": "95% upper",
    "odds_low": "odds ratio: 95% lower",
    "odds_high": "odds ratio: 95% upper",
    "p_value": "p-value",
    "chi2": "χ²",
    "f_statistic": "F",
    "corrected_statistic": "corrected χ²",
    "item_1": "item",
    "item_2": "other item",
}


def write_workbook(tables: Sequence[Table], path: Path, headings: Mapping[str, str]) -> None:
    """Writes a sheet for each table: its caption, its note, and its numbers under a frozen row.

    `headings` hold in every table that has no heading of its own for that column.
    """
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        for table in tables:
            _write_sheet(workbook, table, {**_HEADINGS, **headings, **table.headings})


def _write_sheet(workbook: pd.ExcelWriter, table: Table, headings: Mapping[str, str]) -> None:
    numbers = table.numbers.dropna(axis=1, how="all") if len(table.numbers) else table.numbers
    names = list(map(str, numbers.columns))
    header = [_for_excel(capitalised(headings.get(x, x.replace("_", " ")))) for x in names]
    cells = numbers.map(_for_excel).set_axis(header, axis=1)
    cells.to_excel(workbook, sheet_name=table.name, index=False, startrow=_HEADER_ROW - 1)
    sheet, widths = workbook.sheets[table.name], []
    for name, (top, *body) in zip(names, sheet.iter_cols(min_row=_HEADER_ROW), strict=True):
        widths.append(_format_column(name, top, body))
        sheet.column_dimensions[top.column_letter].width = widths[-1]
    for row in sheet.iter_rows(min_row=_HEADER_ROW):
        _fit_height(row, widths)
    _add_titles(sheet, table, widths)
    sheet.freeze_panes = f"A{_HEADER_ROW + 1}"
    sheet.print_title_rows = f"{_HEADER_ROW}:{_HEADER_ROW}"
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    sheet.page_setup.fitToHeight, sheet.page_setup.orientation = 0, "landscape"


def _add_titles(sheet: Any, table: Table, widths: list[int]) -> None:
    """The note wraps within as many columns as a screen shows."""
    from openpyxl.styles import Alignment, Font

    for cell, text in (sheet["A1"], table.caption), (sheet["A2"], table.note):
        cell.value, cell.data_type = _for_excel(text), "s"
    sheet["A1"].font = Font(name="Calibri", size=12, bold=True)
    sheet["A2"].alignment = Alignment(wrap_text=True, vertical="top")
    edges = np.cumsum([*widths, *[_NARROWEST] * _NOTE_WIDTH])
    last = int(edges.searchsorted(_NOTE_WIDTH))
    sheet.merge_cells(start_row=2, end_row=2, start_column=1, end_column=last + 1)
    _fit_height([sheet["A2"]], [edges[last]])


def _fit_height(row: Sequence[Any], widths: Sequence[int]) -> None:
    """Not every spreadsheet makes room for wrapped text when it opens a file."""
    n_lines = max(
        sum(math.ceil(width_of(line) / (width - _PADDING)) for line in cell.value.split("\n"))
        if isinstance(cell.value, str)
        else 1
        for cell, width in zip(row, widths, strict=True)
    )
    if n_lines > 1:
        row[0].parent.row_dimensions[row[0].row].height = min(_LINE * n_lines, _TALLEST_ROW)


def _for_excel(cell: Any) -> Any:
    if isinstance(cell, int | float | np.number | np.bool_) or cell is None:
        return cell
    return printable(cell)[:_LONGEST_CELL]


def _format_column(name: str, header: Any, body: list[Any]) -> int:
    """Gives the cells their formats, and returns the width at which all of them show."""
    from openpyxl.styles import Alignment, Border, Font, Side

    texts = [cell for cell in (header, *body) if isinstance(cell.value, str) and cell.value]
    numbers = [cell for cell in body if cell.data_type == "n" and cell.value is not None]
    at_top, indent = Alignment(vertical="top"), int(header.column > 1)
    wrapping = Alignment("left", "top", wrap_text=True, indent=indent)
    for cell in texts:
        cell.data_type = "s"  # or "=1+1" would be a formula, and "#N/A" an error
        cell.alignment = wrapping
    formats = _number_formats(name, [cell.value for cell in numbers])
    for cell, number_format in zip(numbers, formats, strict=True):
        cell.number_format, cell.alignment = number_format, at_top
    header.font = Font(name="Calibri", size=11, bold=True)
    header.border = Border(bottom=Side("thin"))
    header.alignment = Alignment("right", "top") if numbers else wrapping
    widths = [width_of(line) for cell in texts for line in cell.value.split("\n")]
    widths += [len(f"{min(abs(cell.value), 1e11):,.4f}") + 1 for cell in numbers]
    return min(max([_NARROWEST, *widths]) + _PADDING, _WIDEST)


def _number_formats(name: str, values: list[float]) -> list[str]:
    """The values of a column get the same decimals, unless those would hide one of them."""
    if name.endswith("p_value"):
        return [_P_VALUE] * len(values)
    if name in _CODES:
        return ["General"] * len(values)
    sizes = [abs(value) for value in values]
    if all(math.isclose(size, round(size)) for size in sizes):
        return ["#,##0" if size < 1e11 else _EXPONENT for size in sizes]
    decimals = 2 if min(sizes) >= 100 else 4 if name in ("coefficient", "stderr") else 3
    are_shares = name in ("estimate", "low", "high") and min(values) >= 0 and 0.1 < max(sizes) <= 1
    smallest = 10**-decimals if name in _IN_UNITS and not are_shares else 0

    def format_of(size: float) -> str:
        if 0 < size < smallest or size >= 1e11:
            return _EXPONENT
        is_count = name == "value" and size == round(size)  # This column mixes all kinds.
        return "#,##0" if is_count else "#,##0." + "0" * decimals

    return list(map(format_of, sizes))
