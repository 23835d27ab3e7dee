"""Sparse rows as levels. They get the levels, codes and messages that the dense table would."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._kernels.sparse import Entries
from pylod._support.checks import check_choice
from pylod._support.types import MISSING, Labels
from pylod.data.columns import check_level_count
from pylod.data.levels import UNKNOWN_POLICIES, Levels, choose_levels
from pylod.data.sparse import Integers, Slots, SparseCells, SparseRows

_WHOLE_BITS = 53  # of a double


class _Pairs(NamedTuple):
    """The pairs of a column and a value that entries hold. One of size 0 does not occur."""

    values: Labels  # distinct
    columns: Integers
    value_numbers: Integers
    sizes: Integers
    of_entry: NDArray[Any]

    @classmethod
    def of(cls, rows: SparseRows) -> Self:
        cells, columns, n_columns = rows.matrix.data, rows.columns, rows.shape[1]
        if not len(cells) or cells.min() == cells.max():  # ones alone, which need no hashing
            sizes = Entries(n_columns, rows.spans, columns).sum_by_slot(np.ones(len(rows)))[0]
            values = cells[:1] if len(cells) else np.ones(1, cells.dtype)
            pairs = np.arange(n_columns), np.zeros(n_columns, np.int64), sizes.astype(np.int64)
            found = cls(values, *pairs, columns)
        else:
            keys, values = pd.factorize(cells, use_na_sentinel=False)
            keys += columns * np.int64(len(values))
            of_entry, keys = pd.factorize(keys)
            found = cls(values, *np.divmod(keys, len(values)), np.bincount(of_entry), of_entry)
        largest = np.inf if cells.dtype.kind == "f" else 2.0**_WHOLE_BITS
        for pair in np.flatnonzero((np.abs(found.numbers) >= largest) & (found.sizes > 0))[:1]:
            raise ValueError(
                f"column {found.columns[pair]} holds {found.numbers[pair]:g}, which is infinity or "
                "too large for a level of a sparse X; write a missing answer as NaN"
            )
        return found

    @property
    def numbers(self) -> NDArray[np.float64]:
        return self.values.astype(np.float64)[self.value_numbers]

    @property
    def are_answers(self) -> NDArray[np.bool_]:
        return (self.sizes > 0) & ~np.isnan(self.numbers)

    def have_zeros(self, rows: SparseRows) -> NDArray[np.bool_]:
        return np.bincount(self.columns, self.sizes, rows.shape[1]) < len(rows)

    def answers_of(self, columns: Integers, have_zeros: NDArray[np.bool_]) -> list[Labels]:
        """What each of these columns holds. They rise."""
        own = np.flatnonzero(self.are_answers & np.isin(self.columns, columns))
        own = own[self.columns[own].argsort(kind="stable")]
        stored = np.split(
            self.values[self.value_numbers[own]], self.columns[own].searchsorted(columns[1:])
        )
        zeros = (np.zeros(int(has), self.values.dtype) for has in have_zeros[columns])
        return list(map(np.concatenate, zip(zeros, stored, strict=True)))


def learn_sparse_levels(
    rows: SparseRows, declared: list[Any], handle_unknown: str, n_cases: float
) -> tuple[Levels, SparseCells]:
    """As `learn_levels`. The first of the columns that hold the same values stands for them all."""
    pairs, n_columns = _Pairs.of(rows), rows.shape[1]
    have_zeros, kinds = pairs.have_zeros(rows), np.arange(n_columns)
    if len(pairs.values) < _WHOLE_BITS:
        bits = pairs.are_answers * 2.0 ** (pairs.value_numbers + 1)
        declarations = pd.factorize(np.fromiter(map(id, declared), np.int64, n_columns))[0]
        kinds = pd.factorize(np.bincount(pairs.columns, bits, n_columns) + have_zeros)[0]
        kinds = pd.factorize(kinds * n_columns + declarations)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    titles, candidates = tuple(firsts.tolist()), pairs.answers_of(firsts, have_zeros)
    for title, labels in zip(titles, candidates, strict=True):
        check_level_count(len(labels), f"column {title}")
    own = [declared[column] for column in titles]
    chosen = choose_levels(titles, candidates, [False] * len(titles), own, len(rows), n_cases)
    levels = Levels(tuple(map(chosen.categories.__getitem__, kinds.tolist())))
    return levels, _encode(levels, rows, pairs, handle_unknown)


def encode_sparse(levels: Levels, rows: SparseRows, handle_unknown: str) -> SparseCells:
    return _encode(levels, rows, _Pairs.of(rows), handle_unknown)


def _encode(levels: Levels, rows: SparseRows, pairs: _Pairs, handle_unknown: str) -> SparseCells:
    check_choice("handle_unknown", handle_unknown, UNKNOWN_POLICIES)
    counts, numbers = levels.counts, levels.numbers
    column_of_level = np.arange(len(counts)).repeat(counts)
    code_of_level = np.arange(len(numbers)) - (counts.cumsum() - counts).repeat(counts)
    usual = np.full(len(counts), MISSING, np.int64)
    usual[column_of_level[numbers == 0]] = code_of_level[numbers == 0]

    # A level and a pair meet in one key, made of the column and of the number of the value.
    value_of_level = pd.Index(pairs.values.astype(np.float64)).get_indexer(pd.Index(numbers))
    is_held = (value_of_level >= 0) & ~np.isnan(numbers)
    keys = pd.Index((column_of_level * len(pairs.values) + value_of_level)[is_held])
    at = keys.get_indexer(pairs.columns * len(pairs.values) + pairs.value_numbers)
    codes = np.append(code_of_level[is_held], MISSING)[at]

    have_zeros = pairs.have_zeros(rows)
    have_unknown = have_zeros & (usual == MISSING)
    have_unknown[pairs.columns[pairs.are_answers & (codes == MISSING)]] = True
    for i in np.flatnonzero(have_unknown)[:1].tolist():  # for the error, or the warning
        alone = Levels(levels.categories[i : i + 1], (levels.names[i] if levels.names else i,))
        alone.encode(pairs.answers_of(np.array([i]), have_zeros)[0][:, None], handle_unknown)

    has_gaps = np.zeros(len(counts), bool)
    has_gaps[pairs.columns[(codes == MISSING) & (pairs.sizes > 0)]] = True
    slots = Slots(counts, usual, has_gaps)
    return SparseCells(slots, rows.spans, _looked_up(slots.number(pairs.columns, codes), pairs))


def _looked_up(by_pair: NDArray[np.int32], pairs: _Pairs) -> NDArray[np.int32]:
    """For each entry. With a slot for each column, the user's own indices serve."""
    occurring = np.flatnonzero(pairs.sizes)
    if np.array_equal(by_pair[occurring], occurring):
        return np.ascontiguousarray(pairs.of_entry, np.int32)
    return by_pair[pairs.of_entry]
