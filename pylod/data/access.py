"""One way to reach a user's rows: in memory, dense or sparse, or on Dask's workers."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike, DTypeLike

from pylod._support.checks import check_weights
from pylod.data.cases import Cases, sampled_rows
from pylod.data.columns import Table, column_names, is_partitioned
from pylod.data.design import Weights, refuse_design
from pylod.data.levels import Declared
from pylod.data.partitions import Partitions
from pylod.data.schema import Roles, Schema, learn_schema, total_weight
from pylod.data.sparse import SparseRows
from pylod.data.sparse_schema import learn_sparse_schema, sparse_cases, usable_sparse_cases


class InMemory:
    """An array, a frame or sparse rows, and their weights. `Partitions` has the same members."""

    def __init__(self, X: Any, sample_weight: ArrayLike | None = None) -> None:
        self.table, self.weights = self._read(X, sample_weight)
        self.n_columns = self.table.shape[1]

    _read: Callable[[Any, Any], tuple[Any, Weights]] = staticmethod(sampled_rows)

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        return column_names(self.table)

    @property
    def total(self) -> float:
        return total_weight(self.table, self.weights)

    def gather(self, function: Callable[[Table, Weights], Any]) -> list[Any]:
        """The result of each part of the rows."""
        return [function(self.table, self.weights)]

    def learn(
        self, roles: Roles, categories: Declared, handle_unknown: str
    ) -> tuple[Schema, Cases]:
        learn = learn_sparse_schema if _is_sparse(roles, self.table) else learn_schema
        return learn(self.table, self.weights, roles, categories, handle_unknown)

    def dtype_of(self, column: int) -> Any:
        return self.table.dtypes.iloc[column] if isinstance(self.table, pd.DataFrame) else None

    def map_rows(
        self, function: Callable[[Table], Any], row_shape: tuple[int, ...], dtype: DTypeLike
    ) -> Any:
        return function(self.table)


class Sparse(InMemory):
    @staticmethod
    def _read(X: Any, sample_weight: ArrayLike | None) -> tuple[SparseRows, Weights]:
        refuse_design(sample_weight, "it needs dense rows, so pass X.toarray()")
        rows = SparseRows.of(X)
        weights = check_weights(sample_weight, len(rows))
        if weights is None or weights.all():
            return rows, weights
        return SparseRows(rows.matrix[weights > 0]), weights[weights > 0]


def open_rows(X: Any, sample_weight: ArrayLike | None = None) -> InMemory | Partitions:
    if scipy.sparse.issparse(X):
        return Sparse(X, sample_weight)
    if not is_partitioned(X):
        return InMemory(X, sample_weight)
    refuse_design(sample_weight, "it needs rows in memory, so pass X.compute()")
    return Partitions(X, sample_weight)


def each_row(schema: Schema, table: Table, handle_unknown: str, owner: str) -> Cases:
    """`Schema.rows`, for any table that `open_rows` gives."""
    if not _is_sparse(schema.roles, table):
        return schema.rows(table, handle_unknown, owner)
    cases = sparse_cases(schema, table, None, handle_unknown, owner)
    return replace(cases, case_of_row=np.arange(len(cases), dtype=np.int32))


def usable_cases(
    schema: Schema, table: Table, weights: Weights, handle_unknown: str, owner: str
) -> Cases:
    """`Schema.usable_cases`, likewise."""
    if not _is_sparse(schema.roles, table):
        return schema.usable_cases(table, weights, handle_unknown, owner)
    cases = sparse_cases(schema, table, weights, handle_unknown, owner)
    return usable_sparse_cases(schema.roles, cases)


def _is_sparse(roles: Roles, table: Any) -> bool:
    """A bag of words is always read as sparse rows."""
    return roles.is_bag or isinstance(table, SparseRows)
