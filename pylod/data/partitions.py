"""Rows that stay on Dask's workers. Only levels, statistics and lazy results come back.

Dask is imported on use: whoever passes its collections has it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from pylod._support.types import Floats, Labels
from pylod.data.cases import Cases, collapse, weighted_rows
from pylod.data.columns import (
    Table,
    check_level_count,
    column_names,
    column_title,
    is_partitioned,
    read_columns,
)
from pylod.data.levels import Declared, Levels, candidate_levels, choose_levels

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Census:
    """What one partition knows about the levels."""

    candidates: list[Labels]
    is_categorical: list[bool]
    n_rows: int
    total: float


@dataclass(frozen=True)
class RemoteCases:
    """Each partition's patterns, held by a worker. Dask rebuilds those of a worker that is lost."""

    parts: Sequence[Any]

    def map(self, function: Callable[[Cases, Any], Result], argument: Any) -> list[Result]:
        """`function(patterns, argument)` for each partition, in their order."""
        import dask

        shared = dask.delayed(argument, pure=False)
        task = dask.delayed(partial(_unless_none, function), pure=False)
        return _gather([task(part, shared) for part in self.parts])


class Partitions:
    """A Dask array or frame, and its weights, cut into the same pieces."""

    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must be a table with one row per observation, got {X.ndim} axes")
        is_frame = hasattr(X, "columns")
        self.names = column_names(X._meta) if is_frame else None
        # Dask's optimiser merges the files of a frame by how many of their columns are read,
        # so it would cut the answers and their weights in different places.
        whole_rows = X if is_frame else X.rechunk({1: -1})
        self.tables = np.ravel(whole_rows.to_delayed(optimize_graph=sample_weight is None))
        self.lengths = [np.nan] * len(self.tables) if is_frame else X.chunks[0]
        self.weights = self._cut_weights(sample_weight)

    def _cut_weights(self, weights: Any) -> Sequence[Any]:
        if weights is None:
            return [None] * len(self.tables)
        is_lazy_series = is_partitioned(weights) and hasattr(weights, "index")
        if not np.isnan(self.lengths).any() and not is_lazy_series:
            import dask.array

            weights = dask.array.asarray(
                weights if is_partitioned(weights) else np.asarray(weights)
            )
            if weights.shape == (sum(self.lengths),):
                weights = weights.rechunk((self.lengths,))
        if not is_partitioned(weights) or weights.npartitions != len(self.tables):
            raise ValueError("sample_weight needs one weight per row, in the same partitions as X")
        return list(np.ravel(weights.to_delayed(optimize_graph=False)))

    def learn_levels(self, categories: Declared) -> tuple[Levels, float]:
        """The levels that one fit in memory would find, and the total weight."""
        censuses: list[_Census] = _gather(self._on_rows(_take_census))
        candidates = [
            _union(values, column_title(self.names, i))
            for i, values in enumerate(zip(*(c.candidates for c in censuses), strict=True))
        ]
        total = sum(census.total for census in censuses)
        n_rows = sum(census.n_rows for census in censuses)
        is_categorical = censuses[0].is_categorical
        levels = choose_levels(self.names, candidates, is_categorical, categories, n_rows, total)
        return levels, total

    def persist_cases(self, levels: Levels, handle_unknown: str) -> RemoteCases:
        import dask

        def encode(table: Table, weights: Floats | None) -> Cases:
            return collapse(levels.encode(table, handle_unknown), weights)

        return RemoteCases(dask.persist(*self._on_rows(encode)))

    def mean(
        self, mean_and_weight: Callable[[Table, Floats | None], tuple[float, float]]
    ) -> tuple[float, float]:
        """Combines each partition's mean and total weight."""
        means, totals = np.array(_gather(self._on_rows(mean_and_weight))).T
        return float((means * totals).sum() / totals.sum()), float(totals.sum())

    def map_rows(
        self, function: Callable[[Table], Any], row_shape: tuple[int, ...], dtype: DTypeLike
    ) -> Any:
        """A lazy Dask array with a result for each row."""
        import dask.array

        def apply(table: Table) -> Any:
            return function(table) if len(table) else np.empty((0, *row_shape), dtype)

        task = dask.delayed(apply, pure=False)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(task(table), (length, *row_shape), dtype)
                for table, length in zip(self.tables, self.lengths, strict=True)
            ]
        )

    def _on_rows(self, function: Callable[[Table, Floats | None], Any]) -> list[Any]:
        import dask

        task = dask.delayed(partial(_if_any_row_counts, function), pure=False)
        return [task(*part) for part in zip(self.tables, self.weights, strict=True)]


def _gather(tasks: list[Any]) -> list[Any]:
    """The results of the partitions in which any row counts."""
    import dask

    results = [result for result in dask.compute(*tasks) if result is not None]
    if not results:
        raise ValueError("X is empty, or every sample_weight is zero")
    return results


def _if_any_row_counts(
    function: Callable[..., Result], table: Table, weights: Any
) -> Result | None:
    if len(table) == 0 or (weights is not None and not np.any(np.asarray(weights))):
        return None
    return function(*weighted_rows(table, weights))


def _unless_none(function: Callable[..., Result], part: Any, argument: Any) -> Result | None:
    return None if part is None else function(part, argument)


def _take_census(table: Table, weights: Floats | None) -> _Census:
    columns = read_columns(table)
    total = len(table) if weights is None else float(weights.sum())
    return _Census(candidate_levels(columns), columns.is_categorical, len(table), total)


def _union(parts: Sequence[Labels], title: str) -> Labels:
    # A column that is all gaps in one partition has no type there to go by.
    values = pd.unique(np.concatenate([part for part in parts if len(part)] or parts))
    check_level_count(len(values), title)
    return values
