"""A table in formatted cells, which a terminal, a page and a paper all show alike."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import pandas as pd

from pylod._support.labels import one_line, padded, width_of, wrapped

_LINE_WIDTH, _WIDEST_LABEL, _WIDEST_HEADING = 88, 60, 30  # in the cells of a terminal


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose `columns` pair a heading with its cells. The first `n_labels` hold labels.

    `caption` is the table's title, as a journal would print it above the table. What a reader needs
    to know beyond that goes into `note`, in whole sentences. `key` explains the marks and
    parentheses in the cells, which a spreadsheet does not have.

    `numbers` is the table at full precision, for a spreadsheet. `headings` names those of its
    columns for which the workbook's usual headings would not do.
    """

    name: str
    caption: str
    columns: Sequence[tuple[str, Sequence[str]]]
    n_labels: int
    numbers: pd.DataFrame
    has_remarks: bool = False  # The last column holds text.
    note: str = ""
    headings: Mapping[str, str] = field(default_factory=dict)
    key: str = ""

    @property
    def footnote(self) -> str:
        """What stands below the cells."""
        return sentences(self.note, self.key)

    def is_number(self, column: int) -> bool:
        return self.n_labels <= column < len(self.columns) - self.has_remarks

    def __str__(self) -> str:
        columns = []
        for i, (heading, cells) in enumerate(self.columns):
            is_number, most = self.is_number(i), _WIDEST_LABEL
            texts = [wrapped(heading, _WIDEST_HEADING if is_number else most)]
            texts += [wrapped(cell, most) for cell in cells]
            width = max(width_of(line) for text in texts for line in text.split("\n"))
            columns.append([(text.split("\n"), width, is_number) for text in texts])
        lines = [textwrap.fill(one_line(self.caption), _LINE_WIDTH)]
        for row in zip(*columns, strict=True):
            lines += _lines_of(row)
        return "\n".join([*lines, *textwrap.wrap(one_line(self.footnote), _LINE_WIDTH)])


def _lines_of(row: Sequence[tuple[list[str], int, bool]]) -> Iterator[str]:
    """The lines of one row. Each cell has its lines, its width, and whether it is a number."""
    for texts in zip_longest(*(lines for lines, _, _ in row), fillvalue=""):
        cells = zip(texts, row, strict=True)
        yield "  ".join(padded(x, width, to_right=right) for x, (_, width, right) in cells).rstrip()


def capitalised(heading: str) -> str:
    """Symbols such as p and df stay small, and so does a name such as iPhone."""
    is_word = re.match(r"([a-z]{3,}|to)\b", heading)
    return heading[0].upper() + heading[1:] if is_word else heading


def sentences(*texts: str) -> str:
    """Joins those of the texts that are not empty."""
    return " ".join(filter(None, texts))


def number(value: float, spec: str) -> str:
    """Formats a number. NaN is blank, zero has no sign, and a huge value gets an exponent."""
    if math.isnan(value):
        return ""
    return format(value, "z" + spec if abs(value) < 1e10 else ".3e")


def numbers(values: Iterable[Any], spec: str) -> list[str]:
    return [number(float(value), spec) for value in values]


def with_error(value: float, error: float, spec: str) -> str:
    """An estimate, with its standard error in parentheses if it has one."""
    return number(value, spec) + ("" if math.isnan(error) else f" ({number(error, spec)})")


def with_interval(value: float, low: float, high: float, spec: str) -> str:
    """An estimate, with its interval in parentheses if it has one."""
    return number(value, spec) + ("" if math.isnan(low) else f" ({span(low, high, spec)})")


def p_values(values: Iterable[float]) -> list[str]:
    return ["<0.0001" if p < 1e-4 else number(p, ".4f") for p in values]


def span(low: float, high: float, spec: str) -> str:
    return "" if math.isnan(low) else f"{number(low, spec)} to {number(high, spec)}"


def decimals_for(size: float) -> int:
    """The number of decimals that shows two digits of a number of this size."""
    return max(1 - math.floor(math.log10(size)), 0) if size > 0 else 3


def format_for(value: float, error: float) -> str:
    """A format that shows two digits of the error or, without one, three of the value."""
    size = error if error > 1e-12 * abs(value) else abs(value) / 10
    fewest = 3 if size < 100 and abs(value) < 10 else 0
    return ".2e" if 0 < size < 1e-8 else f",.{max(decimals_for(size), fewest)}f"


def first_only(labels: Iterable[Any]) -> list[str]:
    """The labels as text, with a blank for each that repeats the one above it."""
    texts = list(map(str, labels))
    return ["" if text == above else text for text, above in zip(texts, ["", *texts], strict=False)]


def filled(columns: Mapping[str, Sequence[str]]) -> list[tuple[str, Sequence[str]]]:
    """Those of the columns that have something to show."""
    return [(heading, cells) for heading, cells in columns.items() if any(cells)]


def on_parentheses(with_intervals: bool) -> str:
    return f"{'95% intervals' if with_intervals else 'Standard errors'} are in parentheses."
