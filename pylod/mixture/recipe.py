"""An estimator's settings as a value, which is all that the engine knows of estimators."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pylod._kernels.runtime import thread_count
from pylod._support.checks import check_choice, check_count, check_non_negative
from pylod._support.types import Seed
from pylod.data.access import InMemory, Sparse, open_rows
from pylod.data.cases import Cases
from pylod.data.covariates import Covariates
from pylod.data.levels import Declared, declared_per_column
from pylod.data.partitions import RemoteCases
from pylod.data.schema import COVARIATE, Roles, Schema
from pylod.mixture.kinds import BAG, check_items, check_order, check_sparse, column_kinds, roles_of
from pylod.mixture.latents import check_latent_size
from pylod.mixture.structure import Structure
from pylod.mixture.terms import ITEM_KINDS, TERM_OPTIONS

FIRST_STARTS = 20


@dataclass(frozen=True, eq=False)
class Recipe:
    """The fields are those of `SLModel` and `CIModel`. `options` holds the `TERM_OPTIONS`."""

    latent_shape: tuple[int, ...]
    product_prior: bool = False
    product_posterior: bool = False
    owner: str = "the model"  # for messages
    items: str | Mapping[Any, str] = "categorical"
    options: Mapping[str, str] = field(default_factory=dict)
    covariates: Any = None
    dependent: Any = None
    method: str = "exact"
    n_init: int | str = 20
    max_iter: int = 5000
    tol: float = 1e-8
    accelerate: bool = True
    init: Any = "random"
    smoothing: float = 0.0
    smooth_towards: str = "auto"
    lod_weight: float = 0.0
    categories: Declared = "auto"
    handle_unknown: str = "error"
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False

    @property
    def name(self) -> str:
        return ("SL", "IL", "CI", "ICI")[self.product_prior + 2 * self.product_posterior]

    @property
    def has_stopping_rule(self) -> bool:
        return self.tol > 0 and (self.method == "exact" or self.lod_weight > 0)

    @property
    def n_first_starts(self) -> int:
        """All there are, unless a search goes on from them."""
        return FIRST_STARTS if self.n_init == "auto" else int(self.n_init)

    @property
    def same_optimum(self) -> float:
        """Starts whose mean objectives differ by less have reached the same optimum."""
        return max(10 * self.tol, 1e-6)

    def pseudo_count(self, total: float) -> float:
        """`smoothing` as a part of the total weight."""
        return float(self.smoothing) / total  # a NumPy scalar would compute in its own narrow type

    def checked(self) -> Self:
        """All that can be refused before the rows are read."""
        check_latent_size(self.latent_shape)
        check_items(self.items)
        for name, choice in self.options.items():
            check_choice(name, choice, TERM_OPTIONS[name])
        check_choice("method", self.method, ["exact", "sampled"])
        if isinstance(self.n_init, str):
            check_choice("n_init, unless it is a number,", self.n_init, ["auto"])
        else:
            check_count("n_init", self.n_init)
        check_choice("smooth_towards", self.smooth_towards, ["auto", "uniform", "frequencies"])
        check_count("max_iter", self.max_iter, 0, 2**61)
        for name in "tol", "smoothing", "lod_weight":
            check_non_negative(name, getattr(self, name))
        if not isinstance(self.accelerate, bool | np.bool_):
            raise ValueError(f"accelerate must be True or False, got {self.accelerate!r}")
        thread_count(self.n_threads)
        return self

    def but(self, **changes: Any) -> Self:
        """For one of a batch of fits, which has its own progress bar."""
        return replace(self, verbose=False, **changes).checked()

    def structure(self, schema: Schema) -> Structure:
        form = self.product_prior, self.items, self.options, self.dependent
        return Structure(schema, self.latent_shape, *form)

    def kinds(self, names: tuple[Hashable, ...] | None, n_columns: int) -> list[str]:
        return column_kinds(self.items, self.covariates, names, n_columns)

    def read(self, X: Any, sample_weight: ArrayLike | None) -> tuple[Schema, Cases]:
        """Learn the columns from rows in memory."""
        return self._learn(InMemory(X, sample_weight))

    def read_anywhere(
        self, X: Any, sample_weight: ArrayLike | None
    ) -> tuple[Schema, Cases | RemoteCases]:
        return self._learn(open_rows(X, sample_weight))

    def _learn(self, rows: Any) -> Any:
        kinds = self.kinds(rows.names, rows.n_columns)
        roles = Roles(rows.names, roles_of(kinds), is_bag=BAG in kinds)
        if isinstance(rows, Sparse):
            check_sparse(kinds, self.dependent)
        if roles.is_bag and not isinstance(rows, InMemory):
            raise TypeError(f"{BAG} items need rows in memory: pass them to partial_fit in parts")
        if COVARIATE in roles.of_column:
            roles = roles._replace(covariates=_learn_covariates(rows, roles))
        schema, cases = rows.learn(roles, self.categories, self.handle_unknown)
        ordered = {name for name, kind in ITEM_KINDS.items() if kind.needs_order}
        if ordered.intersection(kinds):
            declared = declared_per_column(self.categories, rows.names, rows.n_columns)
            for column, labels in enumerate(schema.categories):
                if kinds[column] in ordered and declared[column] is None:
                    check_order(roles, column, labels, rows.dtype_of(column))
        return schema, cases


def _learn_covariates(rows: Any, roles: Roles) -> Covariates:
    def gather(function: Any) -> list[Any]:
        def on_answered_rows(table: Any, weights: Any) -> Any:
            frame, is_read = roles.part(table, COVARIATE), roles.answered(table)
            if is_read.all():
                return function(frame, weights)
            weights = None if weights is None else np.asarray(weights)[is_read]
            return function(frame[is_read], weights) if is_read.any() else None

        return rows.gather(on_answered_rows)

    return Covariates.gathered(tuple(roles.titles(COVARIATE)), gather)
