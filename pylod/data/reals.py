"""Columns of real numbers: reading them, and where their values lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pylod._support.blocks import blocks
from pylod._support.types import Floats
from pylod.data.columns import column_names, column_title

MAX_MAGNITUDE = 1e50
_CELLS_IN_CACHE = 1 << 15


class Spread(NamedTuple):
    """For each real column: the weight of its answers, and their mean and variance."""

    weights: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        """`weights` has one column. A column without answers gets zeros."""
        if not values.shape[1]:
            return cls(np.empty(0), np.empty(0), np.empty(0))
        parts = blocks(len(values), values.shape[1], _CELLS_IN_CACHE)
        return cls.pooled([cls._of_rows(values[rows], weights[rows]) for rows in parts])

    @classmethod
    def _of_rows(cls, values: Floats, weights: Floats) -> Self:
        total = weights.sum()
        if not total or np.isnan(values.sum()):
            return cls._of_cells(values, weights)
        shares, offsets = weights[:, 0] / total, values - values[0]
        means = np.einsum("r,ri->i", shares, offsets)
        offsets -= means
        variances = np.einsum("r,ri->i", shares, np.square(offsets, out=offsets))
        return cls(np.full(len(means), total), values[0] + means, variances)

    @classmethod
    def _of_cells(cls, values: Floats, weights: Floats) -> Self:
        """With gaps, or with a weight for each cell."""
        is_gap = np.isnan(values)
        weights = np.where(is_gap, 0, weights)
        totals = weights.sum(axis=0)
        weights /= np.where(totals > 0, totals, 1)
        # Measured from one of its values, a constant column has a variance of exactly zero.
        lowest = np.nan_to_num(np.fmin.reduce(values, axis=0))
        offsets = np.where(is_gap, 0, values - lowest)
        means = np.einsum("ri,ri->i", weights, offsets)
        offsets -= means
        return cls(totals, lowest + means, np.einsum("ri,ri,ri->i", weights, offsets, offsets))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        weights, means, variances = (np.array(field) for field in zip(*parts, strict=True))
        between = cls._of_cells(np.where(weights > 0, means, np.nan), weights)
        return cls(
            between.weights,
            between.means,
            between.variances + cls._of_cells(variances, weights).means,
        )


def read_reals(frame: pd.DataFrame) -> Floats:
    """The cells as numbers, with NaN for a gap. Equal cells get equal bits."""
    names = column_names(frame)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        values = np.array(frame.to_numpy(), np.float64, order="C")
    else:
        columns = [frame.iloc[:, i] for i in range(frame.shape[1])]
        values = np.column_stack(
            [_numbers(c, column_title(names, i)) for i, c in enumerate(columns)]
        )
    for rows in blocks(len(values), values.shape[1], _CELLS_IN_CACHE):
        cells = values[rows]
        cells += 0  # turns -0.0 into 0.0
        if not np.abs(cells).max() <= MAX_MAGNITUDE:
            cells[np.isnan(cells)] = np.nan
            for row, i in np.argwhere(np.abs(cells) > MAX_MAGNITUDE)[:1]:
                raise ValueError(
                    f"{column_title(names, i)} holds {cells[row, i]:g}, and the limit for the size "
                    f"of a number is {MAX_MAGNITUDE:g}: rescale it, and write a gap as NaN"
                )
    return values


def _numbers(column: Any, title: str) -> Floats:
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    cells = column.astype(object)
    try:
        return cells.where(cells.notna(), np.nan).to_numpy().astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{title} must hold numbers or gaps: {error}") from None
