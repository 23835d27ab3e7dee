"""How a model reads each column: as codes of its levels, or as real numbers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._support.types import Codes, Floats, Labels
from pylod.data.cases import Cases, collapse, distinct_cases, sampled_rows
from pylod.data.columns import Table, as_rows, as_table, column_names, column_title
from pylod.data.design import Weights
from pylod.data.levels import Declared, Levels, declared_per_column, learn_levels, select_columns
from pylod.data.reals import Spread, read_reals


@dataclass(frozen=True, eq=False)
class Schema:
    """`levels` describes the coded columns, in order; `centres` and `scales` the real ones.

    Those two are the mean and the standard deviation in the training data.
    """

    names: tuple[Hashable, ...] | None
    is_real: NDArray[np.bool_]
    levels: Levels
    centres: Floats
    scales: Floats

    @classmethod
    def coded(cls, levels: Levels) -> Self:
        return cls(levels.names, np.zeros(len(levels), bool), levels, np.empty(0), np.empty(0))

    @classmethod
    def learnt(
        cls,
        names: tuple[Hashable, ...] | None,
        is_real: NDArray[np.bool_],
        levels: Levels,
        spread: Spread,
    ) -> Self:
        schema = cls(names, is_real, levels, spread.means, np.sqrt(spread.variances))
        for title in compress(schema.real_titles, spread.weights == 0):
            raise ValueError(f"column {title!r} has no answers at all: leave it out")
        return schema

    def __len__(self) -> int:
        return len(self.is_real)

    @property
    def is_discrete(self) -> bool:
        return not len(self.centres)

    @property
    def titles(self) -> list[Hashable]:
        """Each column's name, or its position."""
        return list(range(len(self)) if self.names is None else self.names)

    @property
    def coded_titles(self) -> list[Hashable]:
        return list(compress(self.titles, ~self.is_real))

    @property
    def real_titles(self) -> list[Hashable]:
        return list(compress(self.titles, self.is_real.tolist()))

    def slots(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """The positions among the coded columns, or the real ones, of some that are all alike."""
        return (self.is_real == self.is_real[columns[0]]).nonzero()[0].searchsorted(columns)

    @property
    def categories(self) -> list[Labels | None]:
        return self.interleaved(self.levels.categories, [None] * len(self.centres))

    def interleaved(self, coded: Sequence[Any], real: Sequence[Any]) -> list[Any]:
        """Something for each coded column and for each real one, in the order of the columns."""
        sources = iter(coded), iter(real)
        return [next(sources[is_real]) for is_real in self.is_real.tolist()]

    def reads_like(self, other: Self) -> bool:
        def describe(schema: Self) -> object:
            return schema.names, [x if x is None else x.tolist() for x in schema.categories]

        return describe(self) == describe(other)

    def encode(self, X: Any, handle_unknown: str, owner: str = "the model") -> tuple[Codes, Floats]:
        """The codes and the real values of every row."""
        table = select_columns(as_table(X), self.names, len(self), owner)
        coded, values = split_columns(table, self.names, self.is_real)
        if not len(self.levels):
            return np.empty((len(table), 0), np.int16), values
        return self.levels.encode(coded, handle_unknown), values

    def cases(
        self, X: Any, sample_weight: ArrayLike | None, handle_unknown: str, owner: str = "the model"
    ) -> Cases:
        table, weights = sampled_rows(X, sample_weight)
        codes, values = self.encode(table, handle_unknown, owner)
        return collapse(codes, weights, values)

    def rows(self, X: Any, handle_unknown: str, owner: str = "the model") -> Cases:
        """Cases that know which of them each row is."""
        return distinct_cases(*self.encode(X, handle_unknown, owner))

    def decode(self, codes: Codes, values: Floats) -> Table:
        """Complete rows in the user's labels: a frame if the columns have names."""
        return as_rows(self.interleaved(self.levels.labels_of(codes), list(values.T)), self.names)


def learn_schema(
    table: Table,
    weights: Weights,
    is_real: NDArray[np.bool_],
    categories: Declared,
    handle_unknown: str,
) -> tuple[Schema, Cases]:
    names = column_names(table)
    declared = declared_levels(categories, names, is_real)
    coded, values = split_columns(table, names, is_real)
    levels, codes = Levels((), ()), np.empty((len(table), 0), np.int16)
    if declared:
        n_cases = len(table) if weights is None else np.asarray(weights).sum()
        levels, codes = learn_levels(coded, declared, handle_unknown, n_cases)
    cases = collapse(codes, weights, values)
    spread = Spread.of(cases.values, cases.weights[:, None])
    return Schema.learnt(names, is_real, levels, spread), cases


def declared_levels(
    categories: Declared, names: tuple[Hashable, ...] | None, is_real: NDArray[np.bool_]
) -> list[Any]:
    """What `categories` says of each coded column."""
    declared = declared_per_column(categories, names, len(is_real))
    for position in is_real.nonzero()[0].tolist():
        if declared[position] is not None:
            raise ValueError(
                f"categories declares levels for {column_title(names, position)}, "
                "which items says to read as numbers"
            )
    return list(compress(declared, (~is_real).tolist()))


def split_columns(
    table: Table, names: tuple[Hashable, ...] | None, is_real: NDArray[np.bool_]
) -> tuple[Table, Floats]:
    """The coded columns, which keep their titles, and the values of the real ones."""
    if not is_real.any():
        return table, np.empty((len(table), 0))
    titles = pd.Index(names or range(len(is_real)), dtype=object, tupleize_cols=False)
    frame = pd.DataFrame(table, copy=False).set_axis(titles, axis=1)
    return frame.iloc[:, ~is_real], read_reals(frame.iloc[:, is_real])
