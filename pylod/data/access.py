"""One way to reach a user's rows, whether they are in memory or on Dask's workers."""

from collections.abc import Callable, Hashable
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from pylod.data.cases import Cases, sampled_rows
from pylod.data.columns import Table, column_names, is_partitioned
from pylod.data.design import Weights, refuse_design
from pylod.data.levels import Declared
from pylod.data.partitions import Partitions
from pylod.data.schema import Roles, Schema, learn_schema


class InMemory:
    """An array or a frame, and its weights. `Partitions` has the same members."""

    def __init__(self, X: Any, sample_weight: ArrayLike | None = None) -> None:
        self.table, self.weights = sampled_rows(X, sample_weight)
        self.n_columns = self.table.shape[1]

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        return column_names(self.table)

    def gather(self, function: Callable[[Table, Weights], Any]) -> list[Any]:
        """The result of each part of the rows."""
        return [function(self.table, self.weights)]

    def learn(
        self, roles: Roles, categories: Declared, handle_unknown: str
    ) -> tuple[Schema, Cases]:
        return learn_schema(self.table, self.weights, roles, categories, handle_unknown)

    def dtype_of(self, column: int) -> Any:
        return self.table.dtypes.iloc[column] if isinstance(self.table, pd.DataFrame) else None

    def map_rows(
        self, function: Callable[[Table], Any], row_shape: tuple[int, ...], dtype: DTypeLike
    ) -> Any:
        return function(self.table)


def open_rows(X: Any, sample_weight: ArrayLike | None = None) -> InMemory | Partitions:
    if not is_partitioned(X):
        return InMemory(X, sample_weight)
    refuse_design(sample_weight, "it needs rows in memory, so pass X.compute()")
    return Partitions(X, sample_weight)
