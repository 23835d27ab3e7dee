"""Tells a table of counts, which lists each pattern of answers once, from a list of respondents."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod.data.column_questions import MANY_LEVELS

_FEW_ROWS = 20  # Nobody weights a sample that is this small.
_TELLING_REPEATS = 3  # If chance would give this many equal pairs, their absence is no chance.


def lists_patterns(rows: Any) -> bool:
    """Whether the rows all differ although those of respondents would not, or are very few."""
    answers = _without_measurements(_numbered(rows))
    if not answers.size or len({row.tobytes() for row in answers}) < len(answers):
        return False
    return len(answers) < _FEW_ROWS or _n_chance_repeats(answers) >= _TELLING_REPEATS


def n_chance_repeats(rows: pd.DataFrame) -> float:
    """How many pairs of rows would be equal by chance, even if the columns were independent."""
    return _n_chance_repeats(_numbered(rows))


def _numbered(rows: Any) -> NDArray[np.intp]:
    """The rows with each column's values numbered from 1, and with 0 for a gap."""
    table = pd.DataFrame(rows)
    numbers = np.empty(table.shape, np.intp)
    for column, (_, cells) in enumerate(table.items()):
        numbers[:, column] = pd.factorize(cells)[0] + 1
    return numbers


def _n_chance_repeats(numbers: NDArray[np.intp]) -> float:
    shares = (np.bincount(column) / len(column) for column in numbers.T)
    return math.comb(len(numbers), 2) * math.prod(float(p @ p) for p in shares)


def _without_measurements(numbers: NDArray[np.intp]) -> NDArray[np.intp]:
    """A measurement or an ID makes any rows differ, and so tells nothing."""
    is_answer = numbers.max(axis=0, initial=0) <= max(MANY_LEVELS, len(numbers) / 2)
    return numbers if numbers.shape[1] == 1 else numbers[:, is_answer]
