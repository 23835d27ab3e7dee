"""An estimator's settings as a value, which is all that the engine knows of estimators."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pylod._kernels.runtime import thread_count
from pylod._support.checks import (
    as_generator,
    check_choice,
    check_count,
    check_flag,
    check_non_negative,
)
from pylod._support.nouns import CLASSES, Noun
from pylod._support.seeds import kernel_seed
from pylod._support.types import Seed
from pylod.data.access import InMemory, Sparse
from pylod.data.levels import Declared
from pylod.data.questions import AsGiven, ask, check_as_given
from pylod.data.reader import Reader, Rows
from pylod.data.schema import Roles, Schema
from pylod.mixture.kinds import BAG, check_items, check_sparse, column_kinds, roles_of
from pylod.mixture.latents import check_latent_size
from pylod.mixture.structure import Structure
from pylod.mixture.terms import ITEM_KINDS, TERM_OPTIONS

FIRST_STARTS = 20
_DEFAULT_TOL = 1e-8


@dataclass(frozen=True, eq=False)
class Recipe:
    """The fields are those of `SLModel` and `CIModel`. `options` holds the `TERM_OPTIONS`."""

    noun: ClassVar[Noun] = CLASSES

    latent_shape: tuple[int, ...]
    product_prior: bool = False
    product_posterior: bool = False
    owner: str = "the model"  # for messages
    items: str | Mapping[Any, str] = "categorical"
    options: Mapping[str, str] = field(default_factory=dict)
    covariates: Any = None
    dependent: Any = None
    method: str = "exact"
    n_init: int | str = "auto"
    max_iter: int = 5000
    tol: float = _DEFAULT_TOL
    accelerate: bool = True
    init: Any = "random"
    smoothing: float = 0.0
    smooth_towards: str = "auto"
    lod_weight: float = 0.0
    categories: Declared = "auto"
    handle_unknown: str = "error"
    as_given: AsGiven = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    is_replicate: bool = False  # one of many fits, of which only the likelihood is wanted
    is_first_batch: bool = False  # of a stream, whose later batches will fill the small classes

    @property
    def name(self) -> str:
        return ("SL", "IL", "CI", "ICI")[self.product_prior + 2 * self.product_posterior]

    @property
    def estimator(self) -> str:
        """The name of the public class that makes such a recipe."""
        return f"{self.name}Model"

    @property
    def n_classes(self) -> int:
        return math.prod(self.latent_shape)

    @property
    def has_stopping_rule(self) -> bool:
        return self.tol > 0 and (self.method == "exact" or self.lod_weight > 0)

    @property
    def is_em(self) -> bool:
        """Whether the fit ends at a maximum of the likelihood, smoothed or not."""
        return not (self.product_posterior or self.lod_weight)

    @property
    def finishes(self) -> bool:
        """Whether the kept start is finished. A looser `tol` than the default asks for less."""
        return self.is_em and 0 < self.tol <= _DEFAULT_TOL and not self.is_replicate

    @property
    def can_stream(self) -> bool:
        has_covariates = self.covariates is not None and len(self.covariates) > 0
        return not (has_covariates or self.lod_weight or self.method == "sampled")

    @property
    def takes_sparse(self) -> bool:
        return (
            self.can_stream and not self.dependent and self.items in ("categorical", "count", BAG)
        )

    @property
    def n_first_starts(self) -> int:
        """The number of random starts. With n_init="auto", a search goes on from them."""
        if self.n_init != "auto":
            return int(self.n_init)
        return FIRST_STARTS if self.n_classes > 1 else 1  # One class has a single optimum.

    @property
    def same_optimum(self) -> float:
        """Starts whose mean objectives differ by less have reached the same optimum."""
        return max(10 * self.tol, 1e-6)

    def pseudo_count(self, total: float) -> float:
        """`smoothing` as a part of the total weight."""
        return float(self.smoothing) / total  # a NumPy scalar would compute in its own narrow type

    def checked(self) -> Self:
        """Refuses every setting that can be judged before the rows are read."""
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
        check_flag("accelerate", self.accelerate)
        check_as_given(self.as_given)
        thread_count(self.n_threads)
        return self

    def quietly(self, **changes: Any) -> Self:
        """A copy with these changes and no progress bar, for one fit of a batch."""
        return replace(self, verbose=False, **changes).checked()

    def replicated(self, **changes: Any) -> Self:
        """A copy with these changes and no long search, for a fold or a simulated data set."""
        return self.quietly(n_init=self.n_first_starts, is_replicate=True, **changes)

    def with_variances(self, kind: str) -> Self:
        return replace(self, options={**self.options, "variances": kind})

    def forms(self, schema: Schema) -> list[Self]:
        """The recipes among which BIC chooses: one for each kind of variances that is open."""
        is_open = self.options.get("variances", "auto") == "auto"
        if not (is_open and "continuous" in self.item_kinds(schema)):
            return [self]
        if not self.max_iter:  # The parameters stay as they are given.
            return [self.with_variances("free")]
        seed = self.random_state
        if not isinstance(seed, int | np.integer):  # Each form gets the same starts.
            seed = kernel_seed(as_generator(seed))
        return [replace(self.with_variances(k), random_state=seed) for k in ("equal", "free")]

    def describing(self, structure: Structure) -> Self:
        """A copy that takes from the structure the settings that say what each column is."""
        covariates = structure.schema.covariates
        return replace(
            self,
            items=structure.declared_items,
            options=structure.options,
            covariates=covariates and covariates.names,
            dependent=structure.dependent,
        )

    def structure(self, schema: Schema) -> Structure:
        form = self.product_prior, self.items, self.options, self.dependent
        return Structure(schema, self.latent_shape, *form)

    def kinds(self, names: tuple[Hashable, ...] | None, n_columns: int) -> list[str]:
        return column_kinds(self.items, self.covariates, names, n_columns)

    def item_kinds(self, schema: Schema) -> list[str]:
        """The `kinds` of the columns that were read into this schema."""
        return self.kinds(schema.names, len(schema))

    def start_for(self, structure: Structure) -> Any:
        """`init`, in a form that `given_start` takes."""
        return self.init

    def reader(self, **accepts: bool) -> Reader:
        """A `Reader` with these settings and keywords. A bag of words may always be sparse."""
        accepts = {"takes_sparse": self.items == BAG} | accepts
        own: Any = self.owner, self.categories, self.handle_unknown, self.as_given
        return Reader(*own, **accepts)  # type: ignore[arg-type]

    def read(
        self, X: Any, sample_weight: ArrayLike | None, y: Any = None, **accepts: bool
    ) -> tuple[Schema, Any]:
        """Learn the columns, and read the rows into cases. The keywords are those of `Reader`."""
        schema, cases = self.reader(**accepts).learn(X, sample_weight, y, self._roles)
        if self.smoothing and cases.total < max(cases.weighting.n_rows / 10, 1.5):
            # Pseudo-counts would outweigh rows whose weights are shares.
            ask(cases.weighting.questions(), self.as_given)
        return schema, cases

    def _roles(self, rows: Rows) -> Roles:
        kinds = self.kinds(rows.names, rows.n_columns)
        if isinstance(rows, Sparse):
            check_sparse(kinds, self.dependent)
        if BAG in kinds and not isinstance(rows, InMemory):
            raise TypeError(f"{BAG} items need rows in memory: pass them to partial_fit in parts")
        with_order = {name for name, kind in ITEM_KINDS.items() if kind.needs_order}
        ordered = frozenset(i for i, kind in enumerate(kinds) if kind in with_order)
        return Roles(rows.names, roles_of(kinds), is_bag=BAG in kinds, ordered=ordered)
