"""Rows for belief nets: complete, with binary or categorical columns, and never grey."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pylod._support.blocks import blocks
from pylod._support.types import MISSING, Codes
from pylod.data.cases import Cases, collapse, weighted_rows
from pylod.data.columns import Table, as_table, column_title
from pylod.data.levels import Declared, Levels, learn_levels

_MAX_SHADES = 64  # more whole numbers than this across a table are measurements, not levels
_CELLS_TO_INSPECT = 1 << 16
_BINARISE = "binarise grey values first, for instance with X > threshold"


def learn_rows(
    X: Any, sample_weight: ArrayLike | None, categories: Declared
) -> tuple[Levels, Cases]:
    """A table of only 0 and 1 is binary throughout, even where a column never changes."""
    table, weights = weighted_rows(X, sample_weight)
    is_auto = isinstance(categories, str) and categories == "auto"
    if is_auto and (codes := _plain_bits(table)) is not None:
        return Levels((np.array([0, 1], np.asarray(table).dtype),) * codes.shape[1]), collapse(
            codes, weights
        )
    if is_auto:
        # A glance first: otherwise grey images would draw a warning for every pixel.
        _refuse_grey(np.asarray(table[:: max(table.size // _CELLS_TO_INSPECT, 1)]))
    n_cases = len(table) if weights is None else weights.sum()
    levels, codes = learn_levels(table, categories, "missing", n_cases)
    _refuse_gaps(table, codes, levels)
    if is_auto and all(labels.dtype.kind in "biuf" for labels in levels.categories):
        values = np.concatenate(levels.categories)
        _refuse_grey(values)
        if np.isin(values, (0, 1)).all():
            codes[:, [labels.tolist() == [1] for labels in levels.categories]] = 1
            both = tuple(np.array([0, 1], labels.dtype) for labels in levels.categories)
            levels = Levels(both, levels.names)
    return levels, collapse(codes, weights)


def declared_levels(categories: Declared, n_units: int) -> Levels:
    """The levels of a model given by its parameters: as listed, or a binary column a unit."""
    if isinstance(categories, str) and categories == "auto":
        return Levels.numbered([2] * n_units)
    if not isinstance(categories, list | tuple) or not categories:
        raise ValueError("categories must be 'auto', or a list with the levels of each column")
    return learn_levels(np.full((1, len(categories)), np.nan), categories)[0]


def encode_rows(levels: Levels, X: Any, owner: str = "the model") -> Codes:
    table = levels.select(as_table(X), owner)
    codes = levels.encode(table, "missing")
    _refuse_gaps(table, codes, levels)
    return codes


def _plain_bits(table: Table) -> Codes | None:
    """The codes of an array of only 0 and 1, without a search for each column's levels."""
    if not isinstance(table, np.ndarray) or table.dtype.kind not in "biuf":
        return None
    codes = np.empty(table.shape, np.int16)
    for rows in blocks(len(table), 16 * table.shape[1]):  # small enough to stay in the cache
        codes[rows] = is_one = table[rows] == 1
        if not (is_one | (table[rows] == 0)).all():
            return None
    return codes


def _refuse_grey(cells: np.ndarray) -> None:
    if cells.dtype.kind not in "iuf":
        return
    values = np.unique(cells[np.isfinite(cells)])
    is_fractional = (values % 1 != 0).any()
    if len(values) > _MAX_SHADES or (is_fractional and values[0] >= 0 and values[-1] <= 1):
        raise ValueError(
            f"X holds grey values from {values[0]:g} to {values[-1]:g}, but units are binary or "
            f"categorical: {_BINARISE}, or declare them as levels in categories"
        )


def _refuse_gaps(table: Table, codes: Codes, levels: Levels) -> None:
    if codes.min() > MISSING:
        return
    row, column = divmod(int(codes.argmin()), codes.shape[1])
    cell = table.iloc[row, column] if isinstance(table, pd.DataFrame) else table[row, column]
    title, labels = column_title(levels.names, column), levels.categories[column].tolist()
    if pd.isna(cell):
        raise ValueError(
            f"{title} has a missing value (NaN), and belief nets need complete rows: "
            "drop or fill the rows with gaps"
        )
    remedy = _BINARISE if labels == [0, 1] else "declare it in categories"
    raise ValueError(f"{title} holds {cell}, which is not among its levels {labels[:10]}: {remedy}")
