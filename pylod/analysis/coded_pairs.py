"""Bivariate residuals of the pairs of items that both have levels.

All the two-way tables are blocks of one matrix, with a row and a column for each level of each
item. A pair's table is of the cases that answered both its items. Each class's part of it is
compared with the product of its own margins, which stays fair where gaps depend on other answers.

Each cell's excess is divided by its own variance. That is far below the expected count, by which
Pearson's statistic divides, since items vary less within a class and the fit absorbs some more.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pylod._support.types import Floats
from pylod.analysis.deviations import (
    NO_VARIANCE,
    PairTests,
    Products,
    coded_terms,
    level_deviations,
)
from pylod.analysis.sampling import as_chi2_per_df
from pylod.data.cases import Cases, one_hot
from pylod.data.respondents import Respondents
from pylod.mixture.design_effect import design_effect, per_respondent
from pylod.mixture.distribution import Mixture
from pylod.mixture.terms.dependent import JointItem

_NEGLIGIBLE = 1e-10  # A case with a smaller posterior adds nothing to a class's tables.
_LEAST_LEFT = 0.01  # of a variance. A fit that absorbs all of it would leave 0 / 0.
_MOST_PRODUCTS_IN_A_DESIGN = 2e8  # Beyond it, every pair takes the model's design effect.


def coded_pair_tests(mixture: Mixture, cases: Cases) -> PairTests:
    """The test of each item that has levels with each other. A pair that the model joins gets 0."""
    counts = mixture.structure.schema.levels.counts
    observed, excess, variances = _tables(mixture, cases, counts)
    products = Products(mixture, cases, partial(_mean_products, mixture), observed.size)
    if products.draws is not None:
        excess -= products.absorbed_total(cases).reshape(excess.shape)
        in_known_classes = _mean_squares(mixture, products.draws) + NO_VARIANCE
        variances *= (products.variances.reshape(excess.shape) / in_known_classes).clip(_LEAST_LEFT)
    for term, _, levels in coded_terms(mixture):
        if isinstance(term, JointItem):
            excess[np.ix_(levels, levels)] = 0
    varies = variances > NO_VARIANCE * cases.total
    n_varying = _per_pair(1.0 * varies, counts).clip(1)

    def standardised_mean(cells: Floats) -> Floats:
        ratios = np.divide(cells, variances, out=np.zeros_like(cells), where=varies)
        return _per_pair(ratios, counts) / n_varying

    # A level that nobody gave has no degree of freedom.
    n_free = (_per_item(1 * (observed.diagonal() > 0), counts, 0) - 1).clip(0)
    n, df = _per_pair(observed, counts), np.outer(n_free, n_free)
    residual = plain = standardised_mean(excess**2)
    if cases.design and len(cases.design) * observed.size > _MOST_PRODUCTS_IN_A_DESIGN:
        residual = plain / design_effect(mixture, cases)
    elif design := cases.design:
        scores = per_respondent(cases, lambda part: products(part).reshape(len(part), -1))
        actual, simple = (
            standardised_mean(each.variances(scores, products.width).reshape(excess.shape))
            for each in (design, Respondents(design.rows, design.weights))
        )
        ratio = np.divide(plain * simple, actual, out=np.zeros_like(plain), where=actual > 0)
        residual = as_chi2_per_df(ratio, df.clip(1), design.degrees_of_freedom)
    return PairTests(n, plain * df, df, np.where((df > 0) & (n > 0), residual, np.nan))


def _tables(mixture: Mixture, cases: Cases, counts: NDArray[np.int64]) -> Floats:
    """Each cell's count, its excess within the classes, and that excess's variance given them.

    The variance is midway between the one that independence implies and the one that the data show.
    With the first alone, two cases in a rare cell would look like a strong association.
    """
    observed, excess, variances = tables = np.zeros((3, counts.sum(), counts.sum()))
    for weights in mixture.posterior(cases).T * cases.weights:
        members = cases.reweighted(np.where(weights > _NEGLIGIBLE * cases.weights, weights, 0))
        own = _counted(members, counts)
        sizes = _per_pair(own, counts).repeat(counts, axis=0)
        # These are the shares of each answer (rows) among those who answered each item (columns).
        shares = _per_item(own, counts, 1) / np.where(sizes > 0, sizes, 1)
        shares = shares.repeat(counts, axis=1)
        expected = sizes.repeat(counts, axis=1) * shares * shares.T
        observed += own
        excess += own - expected
        variances += expected * (1 - shares) * (1 - shares.T)
        variances += (own - expected) * (1 - 2 * shares) * (1 - 2 * shares.T) / 2
    return tables


def _counted(cases: Cases, counts: NDArray[np.int64]) -> Floats:
    """The weighted counts of each pair of answers. `counts` are the items' numbers of levels."""
    tables = np.zeros((counts.sum(), counts.sum()))
    for block in cases.in_blocks(len(tables)):
        answers = one_hot(block.codes, counts)
        tables += answers.T @ (answers * block.weights[:, None])
    return tables


def _mean_products(mixture: Mixture, cases: Cases) -> Floats:
    """Each case's products of deviations, by two levels."""
    deviations = level_deviations(mixture, cases)
    return (deviations * mixture.posterior(cases)[:, :, None]).swapaxes(1, 2) @ deviations


def _mean_squares(mixture: Mixture, cases: Cases) -> Floats:
    """The mean square that each product would have if the classes were known."""
    total: Any = 0
    for block in cases.in_blocks(mixture.parameters.size):
        squares = level_deviations(mixture, block) ** 2
        weights = mixture.posterior(block) * block.weights[:, None]
        total += np.tensordot(squares * weights[:, :, None], squares, ([0, 1], [0, 1]))
    return np.asarray(total / cases.total)


def _per_pair(cells: Floats, counts: NDArray[np.int64]) -> Floats:
    """The sum of each table, with a row and a column for each item."""
    return _per_item(_per_item(cells, counts, 0), counts, 1)


def _per_item(cells: NDArray[Any], counts: NDArray[np.int64], axis: int) -> Any:
    return np.add.reduceat(cells, counts.cumsum() - counts, axis=axis)
