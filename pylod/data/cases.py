"""Identical rows, collapsed into weighted patterns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._kernels import rows
from pylod._support.checks import check_weights
from pylod._support.types import MISSING, Codes, Floats
from pylod.data.columns import Table, as_table


@dataclass(frozen=True, eq=False)
class Cases:
    """Distinct rows of codes, each with a positive total weight."""

    codes: Codes
    weights: Floats

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def shares(self) -> Floats:
        """p̃(x), the data distribution."""
        return self.weights / self.total

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        return np.asarray(self.codes.min(axis=1) > MISSING)

    def subset(self, keep: NDArray[np.bool_]) -> "Cases":
        return Cases(self.codes[keep], self.weights[keep])

    def mean(self, values: Floats) -> float:
        # Not a BLAS dot product, whose rounding may follow its thread count.
        return float((self.shares * values).sum())


def weighted_rows(X: Any, sample_weight: ArrayLike | None) -> tuple[Table, Floats | None]:
    """X and its weights, checked. A row of weight zero is dropped as if it had never been there."""
    table = as_table(X)
    weights = check_weights(sample_weight, len(table))
    if weights is None or weights.all():
        return table, weights
    keep = weights > 0
    return table.loc[keep] if isinstance(table, pd.DataFrame) else table[keep], weights[keep]


def collapse(codes: Codes, weights: Floats | None = None) -> Cases:
    """The patterns come in order of their hashes, so shuffling the rows does not change a fit."""
    first_row, hashes, totals, _ = rows.collapse(codes, weights, False)
    order = hashes.argsort()
    first_row, totals = first_row[order].astype(np.intp), totals[order]
    del hashes, order  # the copy below is a fit's peak of memory
    return Cases(codes.take(first_row, axis=0), totals)


def distinct_rows(codes: Codes) -> tuple[Codes, NDArray[np.int32]]:
    """The distinct rows in order of first appearance, and which of them each row is."""
    first_row, _, _, case_of_row = rows.collapse(codes, None, True)
    return codes.take(first_row, axis=0), case_of_row


def enumerate_states(counts: ArrayLike, start: int = 0, stop: int | None = None) -> Codes:
    """States `start` … `stop` - 1 of variables with these level counts; the first is slowest."""
    sizes = np.asarray(counts).tolist()
    number = np.arange(start, np.prod(sizes) if stop is None else stop)
    codes = np.empty((len(number), len(sizes)), np.int16)
    for i in reversed(range(len(sizes))):
        number, codes[:, i] = np.divmod(number, sizes[i])
    return codes
