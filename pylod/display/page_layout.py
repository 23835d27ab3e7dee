"""How a table is fitted to a printed page of A4 or Letter with one-inch margins.

A table that is too wide first wraps its headings and labels. Then its errors and intervals go under
their estimates, and then its type gets smaller. Only then is it split, into parts of equal size.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from unicodedata import east_asian_width

import numpy as np

from pylod.display.cells import Table

TEXT_WIDTH, TEXT_HEIGHT, COLUMN_GAP, INDENT = 450, 620, 8, 8  # in points
_SIZES = 9, 8  # of the type
_NARROWEST_TEXT = 11  # ems. Text that wraps gets at least this much.

# Widths in ems that are a little above those of Computer Modern, the widest of the usual fonts.
_LETTER_WIDTHS = {
    letter: width
    for letters, width in [
        ("ilj.,:;!'|[]", 0.31),
        (" f-I", 0.38),
        ("()rst", 0.43),
        ("acegoz", 0.52),
        ('0123456789$*?/"†²', 0.535),
        ("bdhknpquvxyJS_", 0.6),
        ("m%#&@", 0.9),
        ("MW—→…", 1.2),
    ]
    for letter in letters
}


@dataclass(frozen=True)
class Layout:
    """One part of a table as it is set.

    The first `n_spanning` label columns become headings that run across the table. `widths` holds
    the width in points of each other column of this part, by its number. In a stacked layout an
    error or an interval goes under its estimate.
    """

    size: int
    n_spanning: int
    widths: dict[int, int]
    is_stacked: bool

    @property
    def width(self) -> int:
        return sum(self.widths.values()) + COLUMN_GAP * (len(self.widths) - 1)

    def n_lines(self, text: str, width: float) -> int:
        """The number of lines that the text takes at most."""
        ems = [em_width(line) * self.size for line in text.split("\n")]
        return sum(1 if own <= width else math.ceil(1.25 * own / width) for own in ems)


def layouts_of(table: Table) -> list[Layout]:
    """The fewest parts in which the table fits the page. Each repeats its labels."""
    labels, others = [*range(table.n_labels)], np.arange(table.n_labels, len(table.columns))
    for n_parts in count(1):
        parts = [labels + part.tolist() for part in np.array_split(others, n_parts)]
        for size, is_stacked in (_SIZES[0], False), (_SIZES[0], True), (_SIZES[1], True):
            found = [_layout(table, part, size, is_stacked) for part in parts]
            is_last = n_parts >= len(others) and size == _SIZES[1]
            if is_last or all(layout.width <= TEXT_WIDTH for layout in found):
                return found
    raise AssertionError


def as_set(number: str, is_stacked: bool) -> str:
    """A cell of numbers with true minus signs and, if it is stacked, with two lines."""
    number = re.sub(r"(?<![\de])-(?=\d)", "−", number)
    return number.replace(" (", "\n(") if is_stacked else number


@lru_cache(4096)
def em_width(text: str) -> float:
    """The width of the longest line of the text."""
    return max(sum(map(_letter_width, line)) for line in text.split("\n"))


def _letter_width(letter: str) -> float:
    return _LETTER_WIDTHS.get(letter) or (1.05 if east_asian_width(letter) in "WF" else 0.84)


def _layout(table: Table, columns: list[int], size: int, is_stacked: bool) -> Layout:
    """The columns share the page between the least and the most width that each can use."""
    ranges = np.ceil([_width_range(table, i, is_stacked) for i in columns] * np.array(size))
    n_spanning = 0
    while _can_span(table, n_spanning) and not _fits(ranges[n_spanning:, 1]):
        n_spanning += 1
    ranges = ranges[n_spanning:]
    # The headings of the spanning columns stand above the first of the others.
    above = [heading.capitalize() for heading, _ in table.columns[:n_spanning]]
    ranges[0] = np.maximum(ranges[0] + INDENT * n_spanning, math.ceil(_widest(above) * size))
    widths = ranges[:, 0]
    for wanted in ranges[:, 1], ranges[:, 2]:  # Cells get their room before headings do.
        room = TEXT_WIDTH - COLUMN_GAP * (len(widths) - 1) - widths.sum()
        widths = widths + _shared_out(max(room, 0), wanted - widths)
    if n_spanning:  # Long headings should not wrap within a narrow table.
        room = TEXT_WIDTH - COLUMN_GAP * (len(widths) - 1) - widths.sum()
        widths[0] += max(room, 0)
    whole = dict(zip(columns[n_spanning:], map(int, widths), strict=True))
    return Layout(size, n_spanning, whole, is_stacked)


def _fits(widths: np.ndarray) -> bool:
    return bool(widths.sum() + COLUMN_GAP * (len(widths) - 1) <= TEXT_WIDTH)


def _can_span(table: Table, column: int) -> bool:
    """Whether this label heads groups of rows, which the next label tells apart."""
    return column < table.n_labels - 1 and not all(table.columns[column][1])


def _shared_out(room: float, wishes: np.ndarray) -> np.ndarray:
    """Small wishes are met in full, and the large ones share the rest equally."""
    granted = np.zeros(len(wishes))
    for rank, i in enumerate(wishes.argsort(kind="stable")):
        granted[i] = min(wishes[i], (room - granted.sum()) // (len(wishes) - rank))
    return granted


def _width_range(table: Table, column: int, is_stacked: bool) -> tuple[float, float, float]:
    """A column's least width, and those at which no cell and nothing at all wraps, in ems."""
    heading, cells = table.columns[column]
    is_number = table.is_number(column)
    of_cells = _widest([as_set(x, is_stacked) for x in cells] if is_number else cells)
    least = of_cells if is_number else min(of_cells, _NARROWEST_TEXT)
    # A capital may be given to the heading, which breaks after a hyphen too.
    words = heading.capitalize().replace("-", "- ").split()
    of_heading = em_width(heading) + 0.3
    least = max(least, min(max(_widest(words), of_heading / 4), _NARROWEST_TEXT))
    return least, max(least, of_cells), max(least, of_cells, of_heading)


def _widest(texts: Sequence[str]) -> float:
    return max(map(em_width, texts), default=0)
