"""Tables for LaTeX, set as a journal would set them. A user's text stays text."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pylod._support.labels import one_line, printable
from pylod.display.cells import Table, capitalised
from pylod.display.page_layout import (
    COLUMN_GAP,
    INDENT,
    TEXT_HEIGHT,
    TEXT_WIDTH,
    Layout,
    as_set,
    em_width,
    layouts_of,
)

_PREAMBLE = r"""% Copy the tables that you need, or \input this file. They fit A4 and Letter with
%   \usepackage[margin=1in]{geometry}
%   \usepackage{array,booktabs,longtable}
% Labels beyond the Latin alphabet need XeLaTeX or LuaLaTeX, and a font that has them.

"""
_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # after \\ they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"'": r"\textquotesingle{}", "`": r"\textasciigrave{}"}  # or a command could not be pasted
    | {'"': r"\texttt{\char34}"}  # the default font encoding has no \textquotedbl
    | {"≥": r"$\ge$", "−": "$-$", "†": r"\dag{}"}
    | {"χ": r"$\chi$", "²": "$^2$", "×": r"$\times$", "≤": r"$\le$", "→": r"$\to$"}
)
_ROWS_KEPT_TOGETHER = 8
_LETTERS_PER_PIECE = 4  # of a word that is wider than its column


def latex_text(tables: Sequence[Table]) -> str:
    return _PREAMBLE + "\n".join(part for table in tables for part in _parts(table))


def _parts(table: Table) -> Iterator[str]:
    layouts = layouts_of(table)
    for number, layout in enumerate(layouts, 1):
        caption, label = table.caption, f"tab:{table.name}"
        if len(layouts) > 1:
            caption += f" (part {number} of {len(layouts)})"
            label += f"_{number}" if number > 1 else ""
        title = rf"\caption{{{_text(one_line(caption), TEXT_WIDTH / 12)}}}\label{{{label}}}"
        environment = _long_table if _height(table, layout) > TEXT_HEIGHT else _floating_table
        yield "\n".join(environment(table, layout, title)) + "\n"


def _floating_table(table: Table, layout: Layout, title: str) -> Iterator[str]:
    yield from (r"\begin{table}[htbp]", r"\centering", title, r"\smallskip", _type(layout))
    yield rf"\begin{{tabular}}{{{_column_formats(table, layout)}}}"
    yield from (*_header(table, layout), *_rows(table, layout), r"\bottomrule", r"\end{tabular}")
    if table.footnote:
        width = _note_width(layout)
        note = _note(table, width / layout.size)
        yield rf"\par\smallskip\parbox{{{width}pt}}{{\raggedright{note}}}"
    yield r"\end{table}"


def _long_table(table: Table, layout: Layout, title: str) -> Iterator[str]:
    """A table of several pages. It begins a page, so that no earlier table floats into it."""
    yield from (r"\clearpage", r"\begingroup", r"\setlength{\LTcapwidth}{\linewidth}")
    yield from (r"\setlength{\LTpost}{0pt}", r"\renewcommand{\tablename}{\normalsize\strut Table}")
    yield _type(layout)
    yield rf"\begin{{longtable}}{{{_column_formats(table, layout)}}}"
    yield from (rf"{title}\\", *_header(table, layout), r"\endfirsthead")
    yield from (r"\caption[]{continued}\\", *_header(table, layout), r"\endhead")
    *rows, last = _rows(table, layout)
    yield from (r"\bottomrule", r"\endfoot", r"\endlastfoot", *rows, f"{last}*")
    # The last rule and the note are a row that is tied to the one above, so no page ends between.
    rule = r"\rule[1.4ex]{\linewidth}{\heavyrulewidth}\vspace{-1.4ex}\newline "
    note = _note(table, layout.width / layout.size) if table.footnote else ""
    yield _across(rule + note, layout) + r" \\"
    yield from (r"\end{longtable}", r"\endgroup\bigskip")


def _type(layout: Layout) -> str:
    """Sets the type size in points, so that the widths hold in a document of any type size."""
    font = rf"\fontsize{{{layout.size}}}{{{layout.size + 2}}}\selectfont"
    return rf"{font}\setlength{{\tabcolsep}}{{{COLUMN_GAP / 2:g}pt}}"


def _column_formats(table: Table, layout: Layout) -> str:
    formats = (
        rf">{{{_ragged(table, i)}\arraybackslash}}p{{{width}pt}}"
        for i, width in layout.widths.items()
    )
    return "@{}" + "".join(formats) + "@{}"


def _ragged(table: Table, column: int) -> str:
    return r"\raggedleft" if table.is_number(column) else r"\raggedright"


def _header(table: Table, layout: Layout) -> list[str]:
    """The row of headings. Those that wrap stand on the rule below them, as the others do."""
    cells = []
    for i, width in layout.widths.items():
        heading = one_line(table.columns[i][0])
        if layout.n_spanning and i == layout.n_spanning:
            heading = " / ".join(name for name, _ in table.columns[: i + 1])
        text = _text(capitalised(heading), width / layout.size)
        if layout.n_lines(heading, width) > 1:
            text = rf"\parbox[b]{{{width}pt}}{{{_ragged(table, i)}\strut {text}\strut}}"
        cells.append(text)
    return [r"\toprule", " & ".join(cells) + r" \\", r"\midrule"]


def _rows(table: Table, layout: Layout) -> Iterator[str]:
    """A page does not end within a short group of rows, such as the answers to one item."""
    rows = list(_cells(table, layout))
    heights = [_n_lines(cells, layout) for cells in rows]
    firsts = [row for row, cells in enumerate(rows) if _begins_group(table, layout, cells)]
    for first, end in pairwise(sorted({0, *firsts, len(rows)})):
        for row in range(first, end):
            if row and row == first and layout.n_spanning:
                yield r"\addlinespace"
            elif row and max(heights[row - 1 : row + 1]) > 1:
                yield r"\addlinespace[2pt]"
            yield from _spanning_rows(rows[row], layout)
            is_kept = row + 1 < end and end - first <= _ROWS_KEPT_TOGETHER
            yield _row(table, rows[row], layout) + (r" \\*" if is_kept else r" \\")


def _begins_group(table: Table, layout: Layout, cells: dict[int, str]) -> bool:
    return any(cells[i] for i in range(layout.n_spanning or max(table.n_labels - 1, 0)))


def _spanning_rows(cells: dict[int, str], layout: Layout) -> Iterator[str]:
    for i in range(layout.n_spanning):
        if cells[i]:
            text = _indented(_text(one_line(cells[i]), layout.width / layout.size - 2), i)
            yield _across(text, layout) + r" \\*"


def _across(text: str, layout: Layout) -> str:
    """A cell that runs across the table."""
    column = rf"@{{}}>{{\raggedright\arraybackslash}}p{{{layout.width}pt}}@{{}}"
    return rf"\multicolumn{{{len(layout.widths)}}}{{{column}}}{{{text}}}"


def _row(table: Table, cells: dict[int, str], layout: Layout) -> str:
    """Where a cell lists several things, a line that wraps is indented."""
    texts = []
    for i, width in layout.widths.items():
        lines = [_text(line, width / layout.size) for line in cells[i].split("\n") if line.strip()]
        if len(lines) > 1 and not table.is_number(i):
            lines = [rf"\hangindent={INDENT}pt {line}" for line in lines]
        texts.append(r"\par ".join(lines))
    return " & ".join([_indented(texts[0], layout.n_spanning), *texts[1:]])


def _indented(text: str, depth: int) -> str:
    indent = f"{INDENT * depth}pt"
    return rf"\hangindent={indent}\hspace*{{{indent}}}{text}" if depth else text


def _cells(table: Table, layout: Layout) -> Iterator[dict[int, str]]:
    """The cells of each row that this part shows, by their column."""
    for row in zip(*(cells for _, cells in table.columns), strict=True):
        shown = {i: printable(row[i]) for i in (*range(layout.n_spanning), *layout.widths)}
        for i in filter(table.is_number, shown):
            shown[i] = as_set(shown[i], layout.is_stacked)
        yield shown


def _note(table: Table, ems: float) -> str:
    return rf"\emph{{Note.}} {_text(one_line(table.footnote), ems)}"


def _note_width(layout: Layout) -> int:
    return max(layout.width, TEXT_WIDTH * 2 // 3)


def _height(table: Table, layout: Layout) -> float:
    """An upper estimate of the height in points, with the caption, the headings and the note."""
    n_lines = 6.0 + 2 * layout.n_lines(table.caption, TEXT_WIDTH * 0.7)
    n_lines += layout.n_lines(table.footnote, _note_width(layout))
    for cells in _cells(table, layout):
        spanning = filter(None, (cells[i] for i in range(layout.n_spanning)))
        n_lines += sum(layout.n_lines(text, layout.width) + 0.5 for text in spanning)
        n_lines += _n_lines(cells, layout) * 1.1
    return n_lines * (layout.size + 2)


def _n_lines(cells: dict[int, str], layout: Layout) -> int:
    return max(layout.n_lines(cells[i], width) for i, width in layout.widths.items())


def _text(text: str, ems: float) -> str:
    """One line of escaped text, in which a word that is wider than `ems` may break."""

    def word(match: re.Match[str]) -> str:
        letters = match[0]
        step = _LETTERS_PER_PIECE if em_width(letters) > ems + 0.5 else len(letters)
        pieces = (letters[i : i + step] for i in range(0, len(letters), step))
        return r"\allowbreak{}".join(piece.translate(_ESCAPES) for piece in pieces)

    return re.sub(r"([-,])(?=\1)", r"\1{}", re.sub(r"[^ -]+-?", word, text))
