"""What the bivariate residuals of all kinds of items are made from.

Within a class, each answer deviates from what the class expects. The product of two items'
deviations, averaged over a case's posterior, is the score of an association between them, and its
total is near zero if the model is right.

A gap deviates by what the class expects of it, given the answers in its dependent group, and so by
nothing if it is in none. That keeps the total near zero if gaps are missing at random.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import pinvh

from pylod._support.types import MISSING, Floats
from pylod.analysis.likelihood_ratio import draws_like
from pylod.data.cases import Cases, one_hot
from pylod.mixture.distribution import Mixture
from pylod.mixture.information import Information
from pylod.mixture.terms.base import ItemTerm
from pylod.mixture.terms.continuous import ContinuousItems
from pylod.mixture.terms.correlated import CorrelatedItems
from pylod.mixture.terms.dependent import JointItem

NO_VARIANCE = 1e-9  # for each case
_MOST_WORK = 2e10  # draws × parameters × (parameters + products), of the regression
_FEWEST_DRAWS, _DRAWS_PER_PARAMETER = 5000, 30


class PairTests(NamedTuple):
    """The columns of `bivariate_residuals`, as matrices with an axis for each item of a pair.

    Among items of several kinds, those with levels come first.
    """

    n: Floats
    chi2: Floats
    df: NDArray[np.int64]
    residual: Floats


class Products:
    """Gives each case's products of deviations, less the part that the fit absorbs.

    `plain` gives the products themselves, `n_products` for each case.

    A fit absorbs a part of any association, the more so the more its classes overlap. That part is
    the products' regression on the model's scores. The regression is fitted to a fixed series of
    `draws` from the model, since in the data it would take up chance variance too. Where it would
    take long there are no draws, and the residuals err low. That is so with many items, which
    leave the classes little overlap.
    """

    def __init__(
        self, mixture: Mixture, cases: Cases, plain: Callable[[Cases], Floats], n_products: int
    ) -> None:
        self._plain, self._information = plain, Information(mixture)
        self.width, self.draws = n_products + mixture.parameters.size, None
        size = self._information.size
        n_draws = max(_FEWEST_DRAWS, _DRAWS_PER_PARAMETER * size)
        if n_draws * size * (size + n_products) <= _MOST_WORK:
            self.draws = draws_like(mixture, cases, n_draws)
            self._slopes, self.variances = self._regression(self.draws, n_products)

    def __call__(self, cases: Cases) -> Floats:
        products = self._plain(cases)
        if self.draws is not None:
            products -= (self._information.scores(cases) @ self._slopes).reshape(products.shape)
        return products

    def absorbed_total(self, cases: Cases) -> Floats:
        """What a fit would still absorb of the products' totals, which is 0 at the maximum."""
        blocks = cases.in_blocks(self._information.size + 1)
        return sum(x.weights @ self._information.scores(x) for x in blocks) @ self._slopes

    def _regression(self, draws: Cases, n_products: int) -> tuple[Floats, Floats]:
        """The slopes of the products on the scores, and the variances that those leave."""
        size, squares = self._information.size, np.zeros(n_products)
        outer, cross = np.zeros((size, size)), np.zeros((size, n_products))
        for block in draws.in_blocks(self.width):
            scores, shares = self._information.scores(block), block.weights / draws.total
            products = self._plain(block).reshape(len(block), -1)
            outer += (weighted := scores.T * shares) @ scores
            cross += weighted @ products
            squares += shares @ np.square(products, out=products)
        sizes = np.sqrt(outer.diagonal() + NO_VARIANCE)
        scales = np.outer(sizes, sizes)
        slopes = pinvh(outer / scales, atol=1e-8) / scales @ cross
        return slopes, squares - (slopes * cross).sum(axis=0)


def level_deviations(mixture: Mixture, cases: Cases) -> Floats:
    """By case, class and level: whether it is the answer, less its probability in the class."""
    counts = mixture.structure.schema.levels.counts
    is_answered = (cases.codes != MISSING).repeat(counts, axis=1)[:, None]
    deviations = one_hot(cases.codes, counts)[:, None].repeat(len(mixture.prior), axis=1)
    for term, block, levels in coded_terms(mixture):
        if isinstance(term, JointItem):
            columns, certain = list(cases.codes[:, term.slots].T), np.ones((len(cases), 1))
            for y, emission in enumerate(block.T):
                expected = np.hstack(term.predictive(emission[None], columns, certain))
                deviations[:, y, levels] = expected - emission @ term.indicators()
        else:
            deviations[:, :, levels] -= is_answered[:, :, levels] * block.T
    return deviations


def real_deviations(mixture: Mixture, cases: Cases) -> Floats:
    """By case, class and real item: the answer less the class's mean, in standard deviations."""
    n_reals = len(mixture.structure.schema.real_titles)
    deviations = np.zeros((len(cases), len(mixture.prior), n_reals))
    for term, block in mixture.structure.item_blocks(mixture.parameters):
        if term.is_real:
            means, variances = block, block  # as for counts
            if isinstance(term, ContinuousItems):
                means, variances = term.means_and_variances(block)
            spreads = np.sqrt(np.where(variances > 0, variances, np.inf))
            inputs = term.inputs(cases)
            assert inputs is not None
            for y, emission in enumerate(block.T):
                own = inputs[0].copy()
                if isinstance(term, CorrelatedItems):
                    term.guess_into(emission[None], list(own.T), np.ones((len(cases), 1)))
                deviations[:, y, term.slots] = np.nan_to_num((own - means[:, y]) / spreads[:, y])
    return deviations


def coded_terms(mixture: Mixture) -> Iterator[tuple[ItemTerm, Floats, NDArray[np.intp]]]:
    """Each term of coded items, with its block and the places of its levels among all levels."""
    counts = mixture.structure.schema.levels.counts
    levels_of = np.split(np.arange(counts.sum()), counts.cumsum()[:-1])
    for term, block in mixture.structure.item_blocks(mixture.parameters):
        if not term.is_real:
            yield term, block, np.concatenate([levels_of[slot] for slot in term.slots.tolist()])
