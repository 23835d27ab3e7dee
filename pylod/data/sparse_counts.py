"""Sparse rows as counts."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import scipy.sparse

from pylod._support.blocks import blocks
from pylod._support.types import MISSING, Floats
from pylod.data.columns import Table, column_title
from pylod.data.reals import Spread, read_reals
from pylod.data.sparse import Slots, SparseCells, SparseRows

MAX_COUNT = 10**7  # beyond it, rounding in x log(rate) - log x! passes the default tol


def sparse_rows(table: Table | SparseRows) -> SparseRows:
    """A dense table is read a block at a time."""
    if isinstance(table, SparseRows):
        return table
    if isinstance(table, pd.DataFrame):
        if all(isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in table.dtypes):
            return SparseRows.of(table.sparse.to_coo())  # type: ignore[attr-defined]
        parts = (read_reals(table.iloc[rows]) for rows in blocks(*table.shape, 1 << 24))
    else:
        parts = (_numbers(table[rows]) for rows in blocks(*table.shape))
    return SparseRows.of(scipy.sparse.vstack(list(map(scipy.sparse.csr_array, parts))))


def _numbers(cells: np.ndarray) -> np.ndarray:
    is_plain = cells.dtype.isnative and cells.dtype.kind in "biuf" and cells.dtype != np.float16
    return cells if is_plain else read_reals(pd.DataFrame(cells))


def read_counts(rows: SparseRows, names: Sequence[Hashable] | None, is_bag: bool) -> SparseCells:
    """A stored NaN is a gap, except in a bag of counts, whose total it would leave unknown."""
    columns, values, n_columns = rows.columns, rows.matrix.data, rows.shape[1]
    has_gaps = np.zeros(n_columns, bool)
    for part in blocks(len(values), 1):
        x = values[part]
        if (
            x.min() >= 0
            and x.max() <= MAX_COUNT
            and (x.dtype.kind != "f" or (x == np.rint(x)).all())
        ):
            continue
        is_gap = np.isnan(x) & (not is_bag)
        has_gaps[columns[part][is_gap]] = True
        for at in np.flatnonzero(~(is_gap | (x >= 0) & (x <= MAX_COUNT) & (x == np.rint(x))))[:1]:
            raise ValueError(_no_count(column_title(names, int(columns[part][at])), x[at], is_bag))
    slots = Slots(np.ones(n_columns, np.int64), np.full(n_columns, MISSING, np.int64), has_gaps)
    amounts = np.ascontiguousarray(values, np.float32)  # which holds every count exactly
    if has_gaps.any():
        is_gap = np.isnan(amounts)
        columns, amounts = slots.number(columns, MISSING * is_gap), np.where(is_gap, 1, amounts)
    return SparseCells(slots, rows.spans, columns, amounts)


def _no_count(title: str, value: float, is_bag: bool) -> str:
    if np.isnan(value):
        return f"{title} has a gap (NaN), but multinomial items can have none: write it as 0"
    remedy = "pass raw counts, not tf-idf" if is_bag else "continuous items need X.toarray()"
    return (
        f"{title} holds {value:.10g}, but a count is a whole number from 0 to {MAX_COUNT:,}: "
        + remedy
    )


def spread_of_counts(cells: SparseCells, weights: Floats) -> Spread:
    slots, total = cells.slots, weights.sum()
    sums = cells.for_kernels().sum_by_slot(weights / total)
    answered = 1 - slots.has_gaps * sums[0, slots.firsts]
    if slots.has_gaps.any():  # rounding must not hide that a column has no answers at all
        n_gaps = cells.for_kernels().sum_by_slot(np.ones(len(cells)))[0, slots.firsts]
        answered = np.maximum(answered, 1e-15) * (slots.has_gaps * n_gaps < len(cells))
    means, squares = sums[:, slots.firsts + slots.has_gaps] / np.where(answered > 0, answered, 1)
    return Spread(total * answered, means, np.maximum(squares - np.square(means), 0))
