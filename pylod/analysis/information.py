"""The information that data hold about a model's parameters.

The coordinates are log-odds: of each probability against the largest of its distribution, leaving
out those that are held on the boundary. With r(y) = p(y|x), a row's score is Σ_y r(y) s(x, y),
where s(x, y) is the score that it would have if its class were known to be y.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from pylod._support.types import MISSING, Codes, Floats
from pylod.analysis.tables import in_blocks, one_hot
from pylod.data.cases import Cases
from pylod.mixture.distribution import Mixture, marginals

MAX_INFORMATION_SIDE = 5000  # parameters


class LogOdds:
    """The free coordinates of a mixture: first the prior's, then each class's emissions.

    `held` is shaped like the parameters, and marks the emissions that are to stay as they are.
    """

    def __init__(
        self, mixture: Mixture, product_prior: bool, held: NDArray[np.bool_] | None = None
    ) -> None:
        self._mixture = mixture
        self._prior, self._emissions = mixture.prior(), mixture.parameters[1:].T
        self._item = np.arange(len(mixture.levels)).repeat(mixture.levels.counts)
        self._prior_scores = _prior_scores(mixture, product_prior)
        is_free = np.ones(self._emissions.shape, bool) if held is None else ~held[1:].T
        for first, table in zip(mixture.shape.first_row - 1, mixture.emissions(), strict=True):
            is_free[np.arange(len(table)), first + table.argmax(axis=1)] = False
        self._free = [np.flatnonzero(row) for row in is_free]
        edges = np.cumsum([0, self._prior_scores.shape[1], *map(len, self._free)])
        self._of_prior, *self._of_class = map(slice, edges, edges[1:])
        self.size = int(edges[-1])

    def scores(self, codes: Codes) -> Floats:
        """The gradient of log p(x), shape (rows, coordinates)."""
        posterior = self._mixture.posterior(codes)
        parts = [posterior[:, [y]] * s for y, s in enumerate(self._emission_scores(codes))]
        return np.hstack([posterior @ self._prior_scores, *parts])

    def outer_product(self, cases: Cases) -> Floats:
        """Σ_x w(x) score(x) score(x)ᵀ."""
        total = np.zeros((self.size, self.size))
        for codes, weights in in_blocks(cases, self._mixture.parameters.size):
            scores = self.scores(codes) * np.sqrt(weights)[:, None]
            total += scores.T @ scores
        return total

    def observed(self, cases: Cases, pseudo_count: float = 0.0) -> Floats:
        """Minus the Hessian of the objective, by Louis's identity.

        It is the information if the classes were known, less the posterior variance of s(x, y).
        """
        return (
            self.complete(cases, pseudo_count)
            - self._second_moment(cases)
            + self.outer_product(cases)
        )

    def complete(self, cases: Cases, pseudo_count: float = 0.0) -> Floats:
        """The information if the classes were known: one multinomial per distribution."""
        answered = np.zeros((len(self._prior), len(self._mixture.levels)))
        for codes, weights in in_blocks(cases, sum(answered.shape)):
            answered += (self._mixture.posterior(codes).T * weights) @ (codes != MISSING)
        answered += pseudo_count * self._mixture.levels.counts
        n_cases = cases.total + pseudo_count * len(self._prior)
        return block_diag(
            n_cases * self._prior_scores.T @ self._prior_jacobian(),
            *(
                answered[y, self._item[free], None] * self._emission_jacobian(y)[free]
                for y, free in enumerate(self._free)
            ),
        )

    def standard_errors(self, covariance: Floats) -> Floats:
        """The delta method: from the coordinates to a table shaped like the parameters."""

        def spread(jacobian: Floats, part: slice) -> Floats:
            return np.sqrt(np.abs((jacobian @ covariance[part, part] * jacobian).sum(axis=1)))

        columns = [spread(self._emission_jacobian(y), s) for y, s in enumerate(self._of_class)]
        return np.vstack([spread(self._prior_jacobian(), self._of_prior), np.transpose(columns)])

    def _emission_scores(self, codes: Codes) -> Iterator[Floats]:
        """For each class y, the part of s(x, y) that belongs to its own emissions."""
        answers, answered = one_hot(codes, self._mixture.levels), codes != MISSING
        for emission, free in zip(self._emissions, self._free, strict=True):
            yield answers[:, free] - answered[:, self._item[free]] * emission[free]

    def _second_moment(self, cases: Cases) -> Floats:
        """Σ_x w(x) Σ_y r(y) s(x, y) s(x, y)ᵀ."""
        total = np.zeros((self.size, self.size))
        coordinates = np.arange(self.size)
        for codes, weights in in_blocks(cases, len(self._mixture.parameters)):
            counts = self._mixture.posterior(codes) * weights[:, None]
            for y, own in enumerate(self._emission_scores(codes)):
                scores = np.hstack([np.tile(self._prior_scores[y], (len(own), 1)), own])
                touched = np.r_[coordinates[self._of_prior], coordinates[self._of_class[y]]]
                total[np.ix_(touched, touched)] += (scores.T * counts[:, y]) @ scores
        return total

    def _prior_jacobian(self) -> Floats:
        return self._prior[:, None] * self._prior_scores

    def _emission_jacobian(self, y: int) -> Floats:
        """∂p_k / ∂θ_j = p_k ([k = j] - p_j) within an item, and 0 across items."""
        p, free = self._emissions[y], self._free[y]
        same_level = np.arange(len(p))[:, None] == free
        return p[:, None] * (same_level - (self._item[:, None] == self._item[free]) * p[free])


def _prior_scores(mixture: Mixture, product_prior: bool) -> Floats:
    """∂ log p(y) / ∂θ, shape (classes, coordinates). A product prior has a set for each latent."""
    prior = mixture.prior()
    sizes = mixture.latent_shape if product_prior else (len(prior),)
    states = np.unravel_index(np.arange(len(prior)), sizes)
    parts = []
    for state, shares in zip(states, marginals(prior, sizes), strict=True):
        free = np.delete(np.arange(len(shares)), shares.argmax())
        parts.append((state[:, None] == free) - shares[free])
    return np.hstack(parts)
