"""Identical rows, collapsed into weighted cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._kernels import rows
from pylod._support.blocks import blocks
from pylod._support.checks import check_weights
from pylod._support.types import MISSING, Codes, Floats
from pylod.data.columns import Table, as_table
from pylod.data.design import SurveyDesign, Weights, respondents_of
from pylod.data.respondents import Respondents
from pylod.data.weighting import Weighting

_FEW_ROWS, _MANY_COLUMNS = 16, 128


@dataclass(frozen=True, eq=False)
class Cases:
    """Distinct rows, each with a positive total weight: their codes, and any real `values`."""

    codes: Codes
    weights: Floats
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))  # NaN is a gap
    case_of_row: NDArray[np.int32] | None = None  # kept by `distinct_cases`, and with respondents
    respondents: Respondents | None = None
    weighting: Weighting | None = None  # The reader sets it, and a part of the cases has none.

    def __post_init__(self) -> None:
        if not self.values.shape[1]:
            object.__setattr__(self, "values", np.empty((len(self.codes), 0)))

    @classmethod
    def each_once(cls, codes: Codes) -> "Cases":
        return cls(codes, np.ones(len(codes)))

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
    def steps(self) -> "Cases":
        """The rows that the items read, with their weights. Only a sequence has several."""
        return self

    def per_step(self, per_case: NDArray[Any]) -> NDArray[Any]:
        return per_case

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        return (self.codes.min(axis=1, initial=0) > MISSING) & ~np.isnan(self.values).any(axis=1)

    @property
    def design(self) -> Respondents | None:
        """The respondents, if a `SurveyDesign` says how they were sampled."""
        return self.respondents if self.respondents and self.respondents.has_design else None

    @property
    def error_df(self) -> float:
        """The degrees of freedom of standard errors, which only a design makes finite."""
        return self.design.degrees_of_freedom if self.design else np.inf

    def taken(self, keep: NDArray[Any] | slice) -> "Cases":
        """Some of the cases as they are, without their respondents."""
        return Cases(self.codes[keep], self.weights[keep], self.values[keep])

    def subset(self, keep: NDArray[Any] | slice) -> "Cases":
        """A part of the sample. Sampling weights are scaled anew, to sum to its rows."""
        if self.respondents is None or self.case_of_row is None:
            return self.taken(keep)
        is_kept = np.zeros(len(self), bool)
        is_kept[keep] = True
        return self.of_respondents(is_kept[self.case_of_row])

    def of_respondents(self, is_kept: NDArray[np.bool_]) -> "Cases":
        """The `subset` that some of the respondents make up."""
        assert self.respondents is not None
        assert self.case_of_row is not None
        used, case_of_row = np.unique(self.case_of_row[is_kept], return_inverse=True)
        return self.taken(used)._made_of(self.respondents[is_kept], case_of_row)

    def totals(self, per_respondent: Floats) -> Floats:
        """The sum of these values over the respondents of each case."""
        assert self.case_of_row is not None
        return np.bincount(self.case_of_row, per_respondent, len(self)).astype(np.float64)

    def _made_of(self, respondents: Respondents, case_of_row: NDArray[Any]) -> "Cases":
        cases = replace(self, case_of_row=case_of_row, respondents=respondents)
        return replace(cases, weights=cases.totals(respondents.weights))

    def reweighted(self, weights: Floats) -> "Cases":
        """The same cases with other weights, less those that get none."""
        return replace(self, weights=weights).taken(weights > 0)

    def with_cells(self, codes: Codes, values: Floats) -> "Cases":
        """These cases with other answers. Those that become equal are merged."""
        return collapse(codes, self.weights, values)

    def in_blocks(self, width: int) -> Iterator["Cases"]:
        """The cases in blocks that are small enough to hold `width` values for each case."""
        return map(self.taken, blocks(len(self), width))

    def mean(self, values: Floats) -> float:
        # A BLAS dot product is avoided, because its rounding may depend on its thread count.
        return float((self.shares * values).sum())


def weighted_rows(X: Any, sample_weight: ArrayLike | None) -> tuple[Table, Floats | None]:
    """X and its weights, checked. A row of weight zero is dropped as if it had never been there."""
    table = as_table(X)
    weights = check_weights(sample_weight, len(table))
    if weights is None or weights.all():
        return table, weights
    keep = weights > 0
    return table.loc[keep] if isinstance(table, pd.DataFrame) else table[keep], weights[keep]


def sampled_rows(X: Any, sample_weight: ArrayLike | None) -> tuple[Table, Weights]:
    """Like `weighted_rows`, but a design comes back as `Respondents`, which `collapse` keeps."""
    if not isinstance(sample_weight, SurveyDesign | Respondents):
        return weighted_rows(X, sample_weight)
    table = as_table(X)
    respondents = respondents_of(sample_weight, len(table))
    is_counted = check_weights(respondents, len(table)) != 0
    return weighted_rows(table, respondents)[0], respondents[is_counted]


def collapse(codes: Codes, weights: Weights = None, values: Floats | None = None) -> Cases:
    """The cases come in order of their hashes, so shuffling the rows does not change a fit."""
    values = np.empty((len(codes), 0)) if values is None else values
    if isinstance(weights, Respondents):
        first_row, hashes, totals, case_of_row = rows.collapse(as_words(codes, values), None, True)
        order = hashes.argsort()
        cases = Cases(codes[first_row], totals, values[first_row]).taken(order)
        return cases._made_of(weights, order.argsort()[case_of_row])
    first_row, hashes, totals, _ = rows.collapse(as_words(codes, values), weights, False)
    order = hashes.argsort()
    first_row, totals = first_row[order].astype(np.intp), totals[order]
    del hashes, order  # the copy below is a fit's peak of memory
    return Cases(codes.take(first_row, axis=0), totals, values.take(first_row, axis=0))


def distinct_cases(codes: Codes, values: Floats) -> Cases:
    """The cases, and which of them each row is. Few rows, or wide ones, are not worth merging."""
    if len(codes) < _FEW_ROWS or codes.shape[1] + values.shape[1] > _MANY_COLUMNS:
        return Cases(codes, np.ones(len(codes)), values, np.arange(len(codes), dtype=np.int32))
    first, _, counts, case_of_row = rows.collapse(as_words(codes, values), None, True)
    return Cases(codes.take(first, axis=0), counts, values.take(first, axis=0), case_of_row)


def as_words(codes: Codes, values: Floats) -> Codes:
    """Rows of 16-bit words that are equal where both the codes and the values' bits are."""
    if not values.shape[1]:
        return codes
    words = np.ascontiguousarray(values).view(np.int16)
    return np.hstack([codes, words]) if codes.shape[1] else words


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


def one_hot(codes: Codes, counts: NDArray[np.int64]) -> Floats:
    """A column per level, variable by variable. A gap leaves its variable's columns at zero."""
    answers = np.zeros((len(codes), counts.sum()))
    at, variables = np.nonzero(codes != MISSING)
    answers[at, (counts.cumsum() - counts)[variables] + codes[at, variables]] = 1
    return answers


def is_gap(cells: NDArray[Any]) -> NDArray[np.bool_]:
    """Which cells are gaps: MISSING among codes, and NaN among real values."""
    return np.isnan(cells) if cells.dtype.kind == "f" else cells == MISSING
