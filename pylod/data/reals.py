"""Columns of real numbers: reading them, and where their values lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pylod._support.types import Floats
from pylod.data.columns import column_names, column_title

MAX_MAGNITUDE = 1e50


class Spread(NamedTuple):
    """For each real column: the weight of its answers, and their mean and variance."""

    weights: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        """`weights` is a column, or is shaped like `values`. Without answers, all are zero."""
        if not values.shape[1]:
            return cls(np.empty(0), np.empty(0), np.empty(0))
        is_gap = np.isnan(values)
        weights = np.where(is_gap, 0, weights)
        totals = weights.sum(axis=0)
        weights /= np.where(totals > 0, totals, 1)
        # Measured from the lowest value, a constant column has a variance of exactly zero.
        lowest = np.nan_to_num(np.fmin.reduce(values, axis=0))
        offsets = np.where(is_gap, 0, values - lowest)
        means = np.einsum("ri,ri->i", weights, offsets)
        offsets -= means
        return cls(totals, lowest + means, np.einsum("ri,ri,ri->i", weights, offsets, offsets))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        weights, means, variances = (np.array(field) for field in zip(*parts, strict=True))
        between = cls.of(np.where(weights > 0, means, np.nan), weights)
        return cls(
            between.weights, between.means, between.variances + cls.of(variances, weights).means
        )


def read_reals(frame: pd.DataFrame) -> Floats:
    """The cells as numbers, with NaN for a gap. Equal cells get equal bits."""
    names = column_names(frame)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        values = np.array(frame, np.float64, order="C")
    else:
        columns = [frame.iloc[:, i] for i in range(frame.shape[1])]
        values = np.column_stack(
            [_numbers(c, column_title(names, i)) for i, c in enumerate(columns)]
        )
    for row, i in np.argwhere(np.abs(values) > MAX_MAGNITUDE)[:1]:
        raise ValueError(
            f"{column_title(names, i)} holds {values[row, i]:g}, and the limit for the size of a "
            f"number is {MAX_MAGNITUDE:g}: rescale the column, and write a missing answer as NaN"
        )
    values += 0  # turns -0.0 into 0.0
    values[np.isnan(values)] = np.nan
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
