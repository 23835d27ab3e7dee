"""How a model reads each column: as codes of its levels, as real numbers, or as a covariate."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pylod._support.types import MISSING, Codes, Floats, Labels
from pylod._support.warnings import warn
from pylod.data.cases import Cases, collapse, is_gap
from pylod.data.columns import Table, as_rows, as_table, column_title
from pylod.data.covariates import Covariates
from pylod.data.design import Weights
from pylod.data.levels import (
    ChooseLevels,
    Declared,
    Levels,
    declared_per_column,
    learn_levels,
    select_columns,
)
from pylod.data.notes import Notes
from pylod.data.reals import Spread, read_reals
from pylod.data.timeline import LINKED_ROWS, Timeline

CODED, REAL, COVARIATE = range(3)
_OWN_ORDER = "is a covariate: pass it as a categorical, whose first level is the reference"


class Roles(NamedTuple):
    """What each column of X is. Cases hold the covariates' terms after the real items' values."""

    names: tuple[Hashable, ...] | None
    of_column: tuple[int, ...]
    covariates: Covariates | None = None
    is_bag: bool = False  # The columns count the words of one item.
    ordered: frozenset[int] = frozenset()  # The order of these columns' levels matters.
    are_steps: bool = False  # The rows are steps of sequences, in which a blank one is a gap.

    def titles(self, role: int | None = None) -> list[Hashable]:
        """The names, or else the positions, of the columns in that role or of all."""
        titles = range(len(self.of_column)) if self.names is None else self.names
        return list(titles if role is None else compress(titles, self.have(role)))

    def have(self, role: int) -> list[bool]:
        return [own == role for own in self.of_column]

    def part(self, table: Table, role: int) -> pd.DataFrame:
        """The columns in that role, under their titles."""
        frame = table
        if self.names is None or not isinstance(frame, pd.DataFrame):
            titles = pd.Index(self.titles(), dtype=object, tupleize_cols=False)
            frame = pd.DataFrame(table, copy=False)  # a new frame around the same cells
            frame.columns = titles
        columns = np.flatnonzero(self.have(role))
        return frame if len(columns) == len(self.of_column) else frame.take(columns, axis=1)

    def refuse_bag(self, what: str = "this") -> None:
        if self.is_bag:
            raise ValueError(
                f"{what} is not defined for multinomial items, which offer fit, score, aic, bic, "
                "predict, transform, sample, compare_models and summary"
            )

    def answered(self, table: Table) -> NDArray[np.bool_]:
        """Which rows have an answer to some item."""
        is_answer = np.asarray(pd.notna(table))[:, np.not_equal(self.of_column, COVARIATE)]
        return np.logical_or.reduce(is_answer, axis=1)

    def split(self, table: Table, *, for_fit: bool = False) -> tuple[Table, Floats]:
        """The coded columns, and the values of the others.

        A row without answers plays no part in a fit, so there its covariates are not read.
        """
        if not any(self.of_column):
            return table, np.empty((len(table), 0))
        if self.of_column.count(REAL) == len(self.of_column):  # This spares an array a frame.
            return np.empty((len(table), 0)), read_reals(table)
        parts = [read_reals(self.part(table, REAL))] if REAL in self.of_column else []
        if self.covariates:
            is_read = self.answered(table) if for_fit else np.ones(len(table), bool)
            terms = np.full((len(table), len(self.covariates.centres)), np.nan)
            if is_read.any():
                terms[is_read] = self.covariates.matrix(
                    _rows_of(self.part(table, COVARIATE), is_read)
                )
            parts.append(terms)
        return self.part(table, CODED), parts[0] if len(parts) == 1 else np.hstack(parts)

    def lack_covariates(self, values: Floats) -> NDArray[np.bool_]:
        return np.isnan(values[:, -1]) if self.covariates else np.zeros(len(values), bool)

    def declared_levels(self, categories: Declared) -> list[Any]:
        """What `categories` says of each coded column."""
        declared = declared_per_column(categories, self.names, len(self.of_column))
        for position, (labels, role) in enumerate(zip(declared, self.of_column, strict=True)):
            if labels is not None and role != CODED:
                raise ValueError(
                    f"categories declares levels for {column_title(self.names, position)}, which "
                    + ("is read as numbers" if role == REAL else _OWN_ORDER)
                )
        return list(compress(declared, self.have(CODED)))

    def usable(self, cases: Cases) -> Cases:
        """The cases that hold an answer and have every covariate."""
        is_left_out = self.are_blank(cases.codes, cases.values) | self.lack_covariates(cases.values)
        return cases.subset(~is_left_out) if is_left_out.any() else cases

    def are_blank(self, codes: Codes, values: Floats) -> NDArray[np.bool_]:
        """Which rows have no answer. The first item clears most of them."""
        reals = values[:, : self.of_column.count(REAL)]
        is_blank = is_gap((codes if codes.shape[1] else reals)[:, 0])
        if is_blank.any():
            rows = np.flatnonzero(is_blank)
            is_blank[rows] = is_gap(codes[rows]).all(axis=1) & is_gap(reals[rows]).all(axis=1)
        return is_blank

    def note_left_out(self, kept: float, total: float, unit: str = "rows") -> None:
        """Warn of the rows or sequences that `usable` has left out, or stop if none is left."""
        cause = "have no answer, or lack a covariate" if self.covariates else "have no answer"
        if not kept:
            raise ValueError(f"all the {unit} of X {cause}")
        if kept < total * (1 - 1e-12) and not (self.are_steps and unit == "rows"):
            warn(f"{total - kept:,.10g} of {total:,.10g} {unit} {cause}, and are left out")


@dataclass(frozen=True, eq=False)
class Schema:
    """How a fitted model reads the columns of X.

    `levels` describes the coded items, in order. `centres` and `scales` are the means and the
    standard deviations of the real items in the training data.
    """

    roles: Roles
    levels: Levels
    centres: Floats
    scales: Floats
    notes: Notes = field(default_factory=Notes)
    timeline: Timeline | None = None  # for a chain

    @classmethod
    def coded(cls, levels: Levels) -> Self:
        return cls(Roles(levels.names, (CODED,) * len(levels)), levels, np.empty(0), np.empty(0))

    @classmethod
    def learnt(cls, roles: Roles, levels: Levels, spread: Spread) -> Self:
        if empty := list(compress(roles.titles(REAL), spread.weights == 0)):
            raise ValueError(f"column {empty[0]!r} has no answers at all: leave it out")
        return cls(roles, levels, spread.means, np.sqrt(spread.variances))

    def __len__(self) -> int:
        return len(self.roles.of_column)

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        return self.roles.names

    @property
    def covariates(self) -> Covariates | None:
        return self.roles.covariates

    @property
    def is_discrete(self) -> bool:
        """Whether every column is a coded item, so that X has states to sum over."""
        return len(self.levels) == len(self)

    @property
    def titles(self) -> list[Hashable]:
        return self.roles.titles()

    @property
    def coded_titles(self) -> list[Hashable]:
        return self.roles.titles(CODED)

    @property
    def real_titles(self) -> list[Hashable]:
        return self.roles.titles(REAL)

    def slots(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where these columns, which all have one role, lie among the columns of that role."""
        alike = np.flatnonzero(self.roles.have(self.roles.of_column[columns[0]]))
        return alike.searchsorted(columns)

    @property
    def categories(self) -> list[Labels | None]:
        return self.interleaved(self.levels.categories, [None] * len(self.centres))

    def interleaved(self, coded: Sequence[Any], real: Sequence[Any]) -> list[Any]:
        """Something for each coded and each real item, column by column; None for a covariate."""
        sources = iter(coded), iter(real)
        return [None if role == COVARIATE else next(sources[role]) for role in self.roles.of_column]

    def reads_like(self, other: Self) -> bool:
        def describe(schema: Self) -> object:
            levels = [x if x is None else x.tolist() for x in schema.categories]
            return schema.names, levels, schema.covariates and schema.covariates.describe()

        return describe(self) == describe(other)

    def encode(self, X: Any, handle_unknown: str, owner: str = "the model") -> tuple[Codes, Floats]:
        """The codes and the values of every row."""
        if self.timeline:  # See `row_schema`.
            raise TypeError(LINKED_ROWS)
        if self.is_discrete:
            codes = self.levels.encode(as_table(X), handle_unknown, owner)
            return codes, np.empty((len(codes), 0))
        coded, values = self._split(X, owner)
        return self._codes(coded, handle_unknown), values

    def usable_cases(
        self, table: Table, weights: Weights, handle_unknown: str, owner: str = "the model"
    ) -> Cases:
        """The cases that hold an answer, of which there may be none. See `Roles.usable`."""
        coded, values = self._split(table, owner, for_fit=True)
        is_read = ~self.roles.lack_covariates(values)
        codes = _with_blanks(self._codes(_rows_of(coded, is_read), handle_unknown), is_read)
        return self.roles.usable(collapse(codes, weights, values))

    def decode(self, codes: Codes, values: Floats) -> Table:
        """Complete answers in the user's labels: a frame if the columns have names."""
        columns = self.interleaved(self.levels.labels_of(codes), list(values.T))
        is_item = [column is not None for column in columns]
        names = self.names and tuple(compress(self.names, is_item))
        return as_rows(list(compress(columns, is_item)), names)

    def _split(self, X: Any, owner: str, *, for_fit: bool = False) -> tuple[Table, Floats]:
        self.roles.refuse_bag()
        return self.roles.split(
            select_columns(as_table(X), self.names, len(self), owner), for_fit=for_fit
        )

    def _codes(self, coded: Table, handle_unknown: str) -> Codes:
        if 0 in coded.shape:
            return np.empty(coded.shape, np.int16)
        return self.levels.encode(coded, handle_unknown)


def learn_schema(
    table: Table,
    weights: Weights,
    roles: Roles,
    declared: list[Any],
    choose: ChooseLevels,
    handle_unknown: str,
) -> tuple[Schema, Cases]:
    coded, values = roles.split(table, for_fit=True)
    levels, codes = Levels((), ()), np.empty((len(table), 0), np.int16)
    if declared:
        is_read = ~roles.lack_covariates(values)
        levels, codes = learn_levels(_rows_of(coded, is_read), declared, choose, handle_unknown)
        codes = _with_blanks(codes, is_read)
    # Such steps seldom repeat, so merging them would gain nothing.
    if roles.are_steps and REAL in roles.of_column:
        cases = Cases(
            codes, np.ones(len(codes)) if weights is None else np.asarray(weights), values
        )
    else:
        cases = collapse(codes, weights, values)
    cases = roles.usable(cases)
    roles.note_left_out(cases.total, len(table) if weights is None else np.sum(np.asarray(weights)))
    spread = Spread.of(cases.values[:, : roles.of_column.count(REAL)], cases.weights[:, None])
    return Schema.learnt(roles, levels, spread), cases


def _rows_of(table: Any, is_read: NDArray[np.bool_]) -> Any:
    """A row that is left out adds no level, and its answers raise no error."""
    return table if is_read.all() else table[is_read]


def _with_blanks(codes: Codes, is_read: NDArray[np.bool_]) -> Codes:
    if len(codes) == len(is_read):
        return codes
    every_row = np.full((len(is_read), codes.shape[1]), MISSING, np.int16)
    every_row[is_read] = codes
    return every_row
