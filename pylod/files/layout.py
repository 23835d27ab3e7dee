"""Where the table lies among the rows of a text file or a sheet, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from pylod._support.checks import warn
from pylod._support.messages import Argument, Message
from pylod.data.levels import listed
from pylod.files.arguments import HEADER_ROWS, NO_HEADER, NO_SKIP, SKIP
from pylod.files.cells import as_text, is_gap_word, meaning

Row: TypeAlias = Sequence[str]

SAMPLE_ROWS = 500
LOWER_NAMES = Message("If the names are in a lower row, count the rows above them with ", SKIP)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|summe|gesamt|totale|totaal|suma|somme|итого|合计|合計)"
    r" ?:?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: list[int]  # which rows hold the header; the first of them has the names
    first: int  # the first row of the table, header included
    body: list[Row]  # the first rows of answers

    @property
    def notes(self) -> list[str]:
        return [f"the table starts in row {self.first + 1}"] if self.first else []


def is_blank(row: Row) -> bool:
    return not any(map(as_text, row))


def find_layout(sample: Sequence[Row], skip: int | None, header_rows: int) -> Layout:
    rows = [[as_text(cell) for cell in row] for row in sample]
    filled = [i for i, row in enumerate(rows) if any(row) and i >= (skip or 0)]
    if not filled:
        too_far = Message("nothing is left after ", Argument("skip", str(skip)))
        raise ValueError(too_far if skip else "it is empty")
    if skip is None and header_rows:
        filled = _without_titles(rows, filled)
    header, body = filled[:header_rows], [rows[i] for i in filled[header_rows:]]
    if header_rows:
        names = rows[header[0]][: _extent(rows[header[0]])]
    else:
        names = [f"V{i + 1}" for i in range(max(map(_extent, body)))]
    layout = Layout(names, header, filled[0], list(body))
    if header_rows:
        if skip is None:
            _check_names(layout)
        _check_first_rows(layout)
        _check_unnamed(layout)
    return layout


def check_last_row(row: Row, layout: Layout) -> None:
    """Totals and notes below a table must not pass for a respondent."""
    filled = [(i, cell) for i, cell in enumerate(map(as_text, row)) if cell]
    above = _columns(replace(layout, body=layout.body[:-1]))
    if not filled or any(cell in above[i] for i, cell in filled[:1]):
        return
    first, others = filled[0][1], [cell for _, cell in filled[1:]]
    if _TOTAL.fullmatch(first) and all(re.search(r"\d", cell) for cell in others):
        raise ValueError(f"its last row is a summary ({first!r}) and no respondent: delete it")
    is_note = not others and len(above) > 2 and re.search("[ :]", first)
    is_sum = len(others) > 1 and all(_exceeds(cell, above[i]) for i, cell in filled[1:])
    if len(layout.body) > 3 and (is_note or is_sum):
        warn(
            f"the last row ({listed([first, *others], 3)}) is read as a respondent: delete it if "
            "it is a note or a sum"
        )


def check_width(row: Row, width: int, where: str) -> None:
    """A row with too few or too many cells would put its answers under the wrong names."""
    if is_blank(row) or (len(row) >= width and is_blank(row[width:])):
        return
    if len(row) < width:
        cause = "it may be cut short, or be a note and no part of the table"
    else:
        cause = "a column may lack a name, or a cell may hold the separator without quotes"
    raise ValueError(
        Message(
            f"{where} has {len(row)} cell{'s' * (len(row) > 1)} ({listed(row, 4)}), but the table "
            f"has {width} named column{'s' * (width > 1)}: {cause}. If the names are in another "
            "row, count the rows above them with ",
            SKIP,
        )
    )


def _extent(row: Row) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _without_titles(rows: Sequence[Row], filled: list[int]) -> list[int]:
    """Titles and export details are rows with a cell or two, above a wider table."""
    extents = sorted(_extent(rows[i]) for i in filled)
    width = extents[len(extents) * 3 // 4]
    for n_titles, i in enumerate(filled[:-1]):
        row = rows[i]
        n_cells = sum(map(bool, row))
        is_remark = row[0].startswith("#") and _extent(row) != width
        is_narrow = _extent(row) < width and (n_cells == 1 or _extent(row) == 2 < width - 1)
        is_set_apart = _extent(row) < width and any(
            not any(rows[j]) and _extent(rows[j + 1]) >= width and _extent(rows[j - 1]) < width
            for j in range(i + 1, min(i + 10, len(rows) - 1))
        )
        if not (is_remark or is_narrow or (n_cells <= 2 and is_set_apart)):
            return filled[n_titles:]
    return filled


def _columns(layout: Layout) -> list[Counter[str]]:
    columns: list[Counter[str]] = [Counter() for _ in layout.names]
    for row in layout.body:
        for column, cell in zip(columns, row, strict=False):
            column[cell] += 1
    return columns


def _check_names(layout: Layout) -> None:
    names = layout.names
    # Items may be numbered, after one other column or not, and pandas numbers them from 0.
    numbers = [str(i) for i in range(len(names))]
    if names == numbers or (len(names) > 3 and names[1:] in _runs_of(len(names) - 1)):
        return
    n_echoes = sum(bool(n) and n in seen for n, seen in zip(names, _columns(layout), strict=True))
    if n_echoes > max(len(names) / 2, 1):
        if names in layout.body and len(set(names)) == len(names) and _are_words(names):
            raise ValueError(
                Message(
                    f"the row of names ({listed(names, 4)}) comes again among the answers: delete "
                    "the repeat. If there are no names, pass ",
                    NO_HEADER,
                    "; if all is well, ",
                    NO_SKIP,
                )
            )
        raise ValueError(
            Message(
                f"row {layout.first + 1} ({listed(names, 4)}) looks like answers, not like column "
                "names: if the columns have no names, pass ",
                NO_HEADER,
                "; if it is right, ",
                NO_SKIP,
            )
        )


def _check_first_rows(layout: Layout) -> None:
    """Question wordings and units stand out: they occur once, where the answers repeat."""
    columns = _columns(layout)
    usual = [max(column.values(), default=0) > 1 or _are_numbers(column) for column in columns]
    for row in layout.body[:1] if len(layout.body) > 3 else []:
        cells = [(i, cell) for i, cell in enumerate(row[: len(columns)]) if cell and usual[i]]
        odd = [cell for i, cell in cells if columns[i][cell] == 1 and _are_words([cell])]
        if len(odd) > len(cells) / 2:
            warn(
                Message(
                    f"the first row of answers ({listed(odd, 3)}) looks like part of the header. "
                    "If it is, count all the header's rows with ",
                    HEADER_ROWS,
                    ", or those above the names with ",
                    SKIP,
                )
            )


def _check_unnamed(layout: Layout) -> None:
    """An empty margin and the row labels that pandas and R write are left out in silence."""
    for number, (name, column) in enumerate(zip(layout.names, _columns(layout), strict=True), 1):
        if not name and any(column) and (number > 1 or max(column.values()) > 1):
            warn(Message(f"column {number} has no name and is left out. ", LOWER_NAMES))


def _runs_of(length: int) -> list[list[str]]:
    return [[str(i + first) for i in range(length)] for first in range(3)]


def _exceeds(cell: str, column: Counter[str]) -> bool:
    """Whether `cell` is a number above all the numbers of the column."""
    value, numbers = meaning(cell), [x for x in map(meaning, column) if not isinstance(x, str)]
    return not isinstance(value, str) and value > max(numbers, default=value)


def _are_words(cells: Row) -> bool:
    return all(isinstance(meaning(cell, ","), str) and not is_gap_word(cell) for cell in cells)


def _are_numbers(column: Counter[str]) -> bool:
    """All but the first few cells."""
    return not any(cell and _are_words([cell]) for cell in list(column)[2:])
