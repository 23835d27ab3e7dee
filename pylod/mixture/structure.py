"""A model without its parameters: the columns, the latents, and the terms that join them."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pylod._kernels.shapes import MAX_PARAMETER_ROWS, Shape
from pylod._support.checks import check_choice, check_distributions, check_numbers
from pylod._support.types import Floats, Labels
from pylod.data.cases import Cases
from pylod.data.columns import MAX_LEVELS
from pylod.data.levels import by_column
from pylod.data.schema import Schema
from pylod.mixture.latents import check_latent_size
from pylod.mixture.terms import ITEM_KINDS, TERM_OPTIONS
from pylod.mixture.terms.base import ItemTerm, Term
from pylod.mixture.terms.prior import Prior

MAX_PARAMETERS = 2**24


class Structure:
    """`items` and `options` are the estimators' arguments. Raises if the model is too large."""

    def __init__(
        self,
        schema: Schema,
        latent_shape: Sequence[int],
        product_prior: bool = False,
        items: str | Mapping[Any, str] = "categorical",
        options: Mapping[str, str] | None = None,
    ) -> None:
        self.schema, self.latent_shape = schema, tuple(latent_shape)
        self.n_classes = check_latent_size(latent_shape)
        self.kinds = item_kinds(items, schema.names, len(schema))
        self.declared_items = items if isinstance(items, str) else dict(items)
        if reads_reals(self.kinds) != schema.is_real.tolist():
            raise ValueError("items does not match the way in which the columns were read")
        defaults = {name: choices[0] for name, choices in TERM_OPTIONS.items()}
        self.options = defaults | dict(options or {})
        self.prior = Prior(self.latent_shape, product_prior)
        self._used_kinds = [name for name in ITEM_KINDS if name in self.kinds]
        self.items = [
            ITEM_KINDS[name](schema, _positions(self.kinds, name), self.options)
            for name in self._used_kinds
        ]
        self.terms: list[Term] = [self.prior, *self.items]
        counts = schema.levels.counts
        _check_levels(counts)
        self.shape = Shape(counts, latent_shape, [term.for_kernels() for term in self.terms])
        _check_table(*self.shape.table)
        self.answer_rows = slice(1, 1 + int(counts.sum()))  # every p(x_i = k|y)
        self.n_parameters = sum(term.n_parameters(self.n_classes) for term in self.terms)

    @property
    def n_cells(self) -> float:
        """The number of states of X: an exact integer, or infinity."""
        return self.schema.levels.n_states if self.schema.is_discrete else math.inf

    def with_latents(self, latent_shape: Sequence[int]) -> "Structure":
        product_prior = self.prior.is_product
        return Structure(
            self.schema, latent_shape, product_prior, self.declared_items, self.options
        )

    def require_discrete(self, purpose: Any) -> None:
        for column in np.flatnonzero(self.schema.is_real)[:1].tolist():
            name, kind = self.schema.titles[column], self.kinds[column]
            raise ValueError(f"{purpose} needs discrete items, and column {name!r} is {kind}")

    def blocks(self, tables: NDArray[Any]) -> Iterator[tuple[Term, NDArray[Any]]]:
        """Each term, with its rows of a table or of a stack of tables."""
        for term, rows in zip(self.terms, self.shape.rows, strict=True):
            yield term, tables[..., rows, :]

    def item_blocks(self, table: NDArray[Any]) -> Iterator[tuple[ItemTerm, NDArray[Any]]]:
        for term, rows in zip(self.items, self.shape.rows[1:], strict=True):
            yield term, table[rows]

    def joined(self, blocks: Sequence[Floats], out: Floats | None = None) -> Floats:
        """The table, or the stack of tables, that has these blocks."""
        *stack, _, n_columns = blocks[0].shape
        tables = np.empty((*stack, self.shape.table[0], n_columns)) if out is None else out
        for rows, block in zip(self.shape.rows, blocks, strict=True):
            tables[..., rows, :] = block
        return tables

    def in_user_units(self, table: Floats) -> Floats:
        return self.joined([term.in_user_units(block) for term, block in self.blocks(table)])

    def per_item(self, table: Floats) -> list[Floats]:
        """Each column's rows of any table that is shaped like the parameters."""
        parts = []
        for term, block in self.item_blocks(table):
            parts.append(np.split(block, np.cumsum(list(map(len, term.row_labels())))[:-1]))
        return self.in_column_order(parts)

    def row_labels(self) -> list[Labels]:
        return self.in_column_order([term.row_labels() for term in self.items])

    def term_of_column(self) -> list[ItemTerm]:
        return self.in_column_order([[term] * len(term.columns) for term in self.items])

    def in_column_order(self, per_term: Sequence[Sequence[Any]]) -> list[Any]:
        sources = dict(zip(self._used_kinds, map(iter, per_term), strict=True))
        return [next(sources[kind]) for kind in self.kinds]

    def table_of(self, prior: ArrayLike, emissions: Sequence[ArrayLike]) -> Floats:
        """A user's parameters as one table, checked."""
        shares, emissions = check_distributions("prior", np.ravel(prior), 1), list(emissions)
        sizes = count_levels(emissions, len(shares))
        needed = list(map(len, self.row_labels()))
        if sizes != needed or len(shares) != self.n_classes:
            raise ValueError(
                f"init has {len(shares)} states and levels {sizes}, but the model has "
                f"{self.n_classes} states and the data have levels {needed}"
            )
        blocks = [
            term.block_of([emissions[i] for i in term.columns.tolist()]) for term in self.items
        ]
        return self.joined([shares[None], *blocks])

    def check_tables(self, tables: Floats) -> Floats:
        """A stack of tables from outside, such as a file."""
        if tables.dtype != np.float64 or tables.shape[1:] != self.shape.table or not tables.size:
            raise ValueError(
                f"the parameters have shape {tables.shape[1:]}, not {self.shape.table}"
            )
        for term, blocks in self.blocks(tables):
            term.check(blocks)
        return np.ascontiguousarray(tables)

    def collapse(self, table: Floats) -> str | None:
        """See `Term.collapse`."""
        return next(
            filter(None, (term.collapse(block) for term, block in self.blocks(table))), None
        )

    def inputs(self, cases: Cases) -> tuple[Floats | None, Floats | float]:
        """The real columns that the kernels read, and the log-density that they leave out."""
        if self.schema.is_discrete:
            return None, 0.0
        parts = [term.inputs(cases.values[:, term.slots]) for term in self.items if term.is_dense]
        columns, constants = zip(*parts, strict=True)
        return np.ascontiguousarray(np.hstack(columns)), sum(constants)


def item_kinds(items: Any, names: tuple[Hashable, ...] | None, n_columns: int) -> list[str]:
    check_items(items)
    if isinstance(items, str):
        return [items] * n_columns
    return [kind or "categorical" for kind in by_column("items", items, names, n_columns)]


def check_items(items: Any) -> None:
    if not isinstance(items, Mapping):
        check_choice("items, unless it is a dict by column,", items, ITEM_KINDS)
        return
    for column, kind in items.items():
        check_choice(f"items[{column!r}]", kind, ITEM_KINDS)


def reads_reals(kinds: Sequence[str]) -> list[bool]:
    return [ITEM_KINDS[kind].is_dense for kind in kinds]


def count_levels(emissions: Sequence[ArrayLike], n_classes: int) -> list[int]:
    """The number of columns in each of a user's emissions."""
    tables = [check_numbers(f"emissions[{i}]", table, 2) for i, table in enumerate(emissions)]
    if not tables:
        raise ValueError("emissions is empty: it needs one table per observed variable")
    for i, table in enumerate(tables):
        if len(table) != n_classes:
            raise ValueError(
                f"emissions[{i}] has {len(table)} rows, but the prior has {n_classes} states: "
                "each table needs the shape (joint latent states, levels)"
            )
    return [table.shape[1] for table in tables]


def _positions(kinds: list[str], name: str) -> NDArray[np.intp]:
    return np.array([column for column, kind in enumerate(kinds) if kind == name])


def _check_levels(counts: NDArray[np.int64]) -> None:
    if len(counts) and counts.max() > MAX_LEVELS:
        raise ValueError(f"a column has {counts.max():,} levels, and the limit is {MAX_LEVELS:,}")
    if counts.sum() >= MAX_PARAMETER_ROWS:
        raise ValueError(
            f"the columns have {counts.sum():,} levels in all, "
            f"and the limit is {MAX_PARAMETER_ROWS - 1:,}"
        )


def _check_table(n_rows: int, n_classes: int) -> None:
    if n_rows * n_classes > MAX_PARAMETERS:
        raise ValueError(
            f"{n_classes:,} latent states by {n_rows - 1:,} levels need {n_rows * n_classes:,} "
            f"probabilities, and the limit is {MAX_PARAMETERS:,}"
        )
