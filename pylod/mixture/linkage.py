"""How the classes of the rows are distributed before any answer is seen.

A linkage owns the prior's terms, which come first among a model's terms. It also owns all
that depends on how rows are linked: the posterior, the order of the classes, sampling, and the
scores of a unit. Item terms know nothing of it.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pylod._kernels.fit import Bundles
from pylod._kernels.shapes import Shape
from pylod._support.draws import draw_categories
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.mixture.terms.base import Coordinates
from pylod.mixture.terms.logit import LogitPrior
from pylod.mixture.terms.prior import Prior


class Passes(Protocol):
    """The compiled passes, which take the rows to be independent under a table `for_kernels`."""

    @property
    def n_threads(self) -> int | None: ...

    def infer_rows(self, table: Floats, rows: Cases, keep: bool) -> tuple[Floats, Floats]:
        """log p(x) and, if it is to be kept, p(y|x)."""

    def log_joint(self, table: Floats, rows: Cases) -> tuple[Floats, Any]:
        """log p(x, y) in two parts: a table by row and class, and a constant for each row."""


class Scoring(NamedTuple):
    """What a linkage makes the scores of its units from. There are `size` coordinates in all.

    For each class y, `of_steps` gives the coordinates that it uses, and the gradient of a row's
    log p(x, y) in those.
    """

    passes: Passes
    table: Floats
    prior: Coordinates
    of_steps: Callable[[Cases], Iterable[tuple[NDArray[np.int64], Floats]]]
    size: int


class Linkage:
    """Independent rows, which all have the same prior. Other linkages override what differs."""

    n_priors: float = 1  # how many different priors the rows can have
    is_smoothed = True  # whether `smoothing` adds to the sizes of the classes
    is_symmetric = True  # whether the classes can trade places without a change to the model
    has_margins = True  # see `predictor`
    allowed: NDArray[np.bool_] | None = None  # the moves of a chain, if some are forbidden
    n_steps = 1  # how often one unit can answer each item
    work_per_step = 0  # as a number of further columns

    def __init__(self, prior: Prior) -> None:
        self.prior, self.terms = prior, [prior]

    def place(self, shape: Shape, item_rows: Callable[[], NDArray[np.intp]]) -> None:
        """Records where the kernels have put the prior's rows of parameters and statistics.

        `item_rows` finds the rows of the items' parameters, item by item.
        """
        self.rows, self.statistic_rows = shape.rows[0], shape.statistic_rows[0]

    @property
    def has_free_shares(self) -> bool:
        """Whether each class's share is a parameter of its own, and no product or mean."""
        return len(self.prior.factors) == 1

    def shares(self, tables: Floats) -> Floats:
        """A view of each class's share of the training rows, in a table or a stack of tables."""
        return tables[..., 0, :]

    def shares_asked(self, table: Floats, columns: NDArray[np.intp]) -> Floats:
        """The classes' shares of the rows that can answer each of these items, or any of them."""
        return self.shares(table)

    def may_vanish(self, table: Floats) -> NDArray[np.bool_]:
        """Which cells of the prior's rows are probabilities that a sound fit may leave at 0."""
        return np.zeros(table[self.rows].shape, bool)

    def rows_for(self, shares: Floats) -> Floats:
        """The prior's rows of a table in which every case has these shares as its prior."""
        return self.prior.block_of(shares)

    def nudged(self, table: Floats, nudge: float) -> Floats:
        """The prior's rows, moved off any exact zero."""
        return self.prior.nudged(table[self.rows], nudge)

    def started(self, tables: Floats) -> Floats:
        """Adjusts, in place, a stack of starts whose terms were drawn independently."""
        return tables

    def after_move(self, tables: Floats, fresh: Floats) -> Floats:
        """A stack of tables whose columns were blended, made valid with the help of fresh ones."""
        return tables

    def with_extra_case(self, table: Floats, class_sizes: Floats) -> Floats:
        """The prior's rows if there had been one more case, which rules out nothing."""
        return table[self.rows]

    def relabelled(self, table: Floats, order: ArrayLike) -> Floats:
        """The table in which class i is what was class `order[i]`."""
        return table.take(np.asarray(order), axis=1)

    def for_kernels(self, tables: Floats) -> Floats:
        """A table, or a stack of tables, as the compiled code reads it."""
        return tables

    def laid_out(self, cases: Cases) -> tuple[Cases, Bundles | None]:
        """The rows in the order of the E-step, and how they are linked."""
        return cases, None

    def finish(self, tables: Floats, expect: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        """Undoes `for_kernels` in place, after a fit. `expect` gives the tables' statistics."""

    def priors(self, table: Floats, cases: Cases) -> Floats:
        """Each case's prior, shape (cases, classes)."""
        return self.prior.given(table[self.rows], cases)

    def infer(
        self, passes: Passes, table: Floats, cases: Cases, keep: bool
    ) -> tuple[Floats, Floats]:
        """log p(x) of each case and, if it is to be kept, p(y|x)."""
        return passes.infer_rows(table, cases, keep)

    def caveat(self, cases: Cases) -> str | None:
        """What a user should know about the priors of these cases, if anything."""
        return None

    def draw(self, table: Floats, n: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """The classes of `n` new rows."""
        return rng.choice(table.shape[1], n, p=self.shares(table))

    def draw_like(
        self, table: Floats, cases: Cases, case_of_row: NDArray[np.intp], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """The classes of new rows, each of which has the prior of one of these cases."""
        return self.draw(table, len(case_of_row), rng)

    def unit_scores(self, scoring: Scoring, cases: Cases) -> Floats:
        """The gradient of log p(x), with a row for each independent unit, which is a case."""
        total = np.zeros((scoring.size, len(cases)))
        for posterior, (used, scores) in self._by_class(scoring, cases):
            total[used] += scores.T * posterior
        return total.T

    def second_moment(self, scoring: Scoring, cases: Cases) -> Floats:
        """Σ_x w(x) Σ_y p(y|x) s sᵀ, where s is the gradient of a unit's log p(x, y)."""
        total = np.zeros((scoring.size, scoring.size))
        for posterior, (used, scores) in self._by_class(scoring, cases):
            total[np.ix_(used, used)] += (scores.T * (posterior * cases.weights)) @ scores
        return total

    def _by_class(self, scoring: Scoring, cases: Cases) -> Iterable[Any]:
        posterior = self.infer(scoring.passes, scoring.table, cases, True)[1]
        return zip(posterior.T, scoring.of_steps(cases), strict=True)

    def rows_with_posterior(
        self, posterior: Callable[[Cases], Floats], cases: Cases
    ) -> tuple[Cases, Callable[[Cases], Floats]]:
        """The rows that items read, and a function that gives p(y|x) of any part of those."""
        return cases, posterior


class VaryingLinkage(Linkage):
    """The prior varies from row to row, so the shares are only its mean over the training rows."""

    prior: Any
    is_smoothed = False
    has_free_shares = False

    def for_kernels(self, tables: Floats) -> Floats:
        """The kernels multiply by the shares, so those become ones."""
        tables = tables.copy()
        self.shares(tables)[:] = 1
        return tables

    def finish(self, tables: Floats, expect: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        for table, statistics in zip(tables, expect(tables)[0], strict=True):
            table[self.rows] = self.prior.finished(
                table[self.rows], statistics[self.statistic_rows]
            )


class CovariateLinkage(VaryingLinkage):
    """Independent rows whose priors follow their covariates z. Every probability is given z."""

    prior: LogitPrior

    def __init__(self, prior: LogitPrior) -> None:
        super().__init__(prior)
        self.n_priors = prior.covariates.n_patterns

    def infer(
        self, passes: Passes, table: Floats, cases: Cases, keep: bool
    ) -> tuple[Floats, Floats]:
        """A case that lacks a covariate takes the shares as its prior."""
        log_likelihood, posterior = passes.infer_rows(self.for_kernels(table), cases, keep)
        if (is_lacking := self.prior.lack_covariates(cases)).any():
            plain = table.copy()
            plain[self.rows] = self.rows_for(self.shares(table))
            log_likelihood[is_lacking], posterior[is_lacking[: len(posterior)]] = passes.infer_rows(
                self.for_kernels(plain), cases.taken(is_lacking), keep
            )
        if keep and (is_ruled_out := log_likelihood == -np.inf).any():
            posterior[is_ruled_out] = self.priors(table, cases.taken(is_ruled_out))
        return log_likelihood, posterior

    def caveat(self, cases: Cases) -> str | None:
        if n_rows := cases.weights[self.prior.lack_covariates(cases)].sum():
            return (
                f"{n_rows:,.0f} rows lack a covariate, and take the classes' shares as their prior"
            )
        return None

    def draw_like(
        self, table: Floats, cases: Cases, case_of_row: NDArray[np.intp], rng: np.random.Generator
    ) -> NDArray[np.int64]:
        return draw_categories(self.priors(table, cases), case_of_row, rng)
