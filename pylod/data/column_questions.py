"""The questions that a single column can raise. Files and frames are asked the same ones."""

import numbers
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from pylod._support.labels import listed
from pylod._support.messages import Advice, Message
from pylod._support.types import Floats
from pylod.data.columns import IF_MEASUREMENT
from pylod.data.questions import Question

MANY_LEVELS = 20
NUMBERS = numbers.Real | Decimal  # databases hand over decimals

# Text may have at most 20 values with up to 5 cases, and 55 with up to 12, as over a panel's waves.
_RARE = (5, MANY_LEVELS), (12, 55)
_MOST_WORDS = 100  # different words in a column of answers

_MARK_GAP = Message(Advice("mark_gap", "If they mean no answer, replace them by NaN"))
_AS_WEIGHTS = Message(
    "If it counts the rows, ", Advice("weights", "drop it from X and pass it as sample_weight=")
)


def about_gap_codes(column: Hashable, codes: Sequence[Any]) -> Iterator[Question]:
    """`codes` are what `gap_codes.py` has found in the column."""
    if codes:
        finding = f"column {column!r} holds {listed(codes)}, which may mark a gap"
        yield Question("gap codes", finding, _MARK_GAP, column, tuple(codes))


def about_many_levels(
    column: Hashable, levels: Sequence[Any], counts: Floats
) -> Iterator[Question]:
    """Measurements, IDs, names and free text have too many values to be the levels of an item.

    `counts` says how many cases gave each level.
    """
    if all(isinstance(x, NUMBERS) for x in levels):
        if len(levels) > MANY_LEVELS or looks_continuous(levels, counts.sum()):
            finding = f"column {column!r} looks continuous or like an ID: it holds {len(levels):,}"
            yield Question("many numbers", f"{finding} different numbers", IF_MEASUREMENT, column)
    elif len(levels) >= _MOST_WORDS or any((counts <= n).sum() > most for n, most in _RARE):
        finding = (
            f"column {column!r} looks like an ID, a name or free text: it holds {len(levels):,} "
            "different values, many of them rare"
        )
        answer = "Leave it out, or the model would store those values"
        yield Question("rare text", finding, answer, column)


def about_counts(column: Hashable) -> Question:
    """The question about a column that seems to say how often the rest of its row occurs."""
    finding = f"column {column!r} looks like the counts of a table, whose other rows all differ"
    return Question("counts", finding, _AS_WEIGHTS, column)


def looks_continuous(values: Sequence[Any], n_cases: float) -> bool:
    are_many = len(values) > min(MANY_LEVELS, max(n_cases / 2, 2))
    return are_many and any(isinstance(x, NUMBERS) and float(x) % 1 for x in values)
