"""Independent and tree-shaped (Chow–Liu) priors over codes, held as the pairs that occur.

Each table is drawn towards a simpler one by a pseudo-count α, so no code is ruled out:

    p(b)     = (n_b + α / K) / (n + α)
    p(b | a) = (n_ab + α p(b)) / (n_a + α) = p(b) × α / (n_a + α) × (1 + n_ab / α p(b))

So log p(y) is a term for each position, and for each edge a lift that is zero on unseen pairs.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import gammaln

from pylod._kernels import codes as kernel
from pylod._support.types import Floats
from pylod.metrics.encoder import LatentCodes
from pylod.metrics.latents import unweighted_rows

MAX_TREE_POSITIONS = 4096
# The search for edges counts at most 8 pairs for each code of each row, or 2^29 if that is more.
_PAIRS_PER_CODE, _PAIRS_ALWAYS = 8, 2**29
_PSEUDO_COUNTS = 2.0 ** np.arange(31)
_ODDS = 1000  # against finding a table in codes that are pure chance


class Edge(NamedTuple):
    """The lifts of one edge, as a CSR matrix with a row for each of the parent's codes."""

    parent: int
    child: int
    starts: NDArray[np.int64]
    entries: NDArray[np.int32]
    lifts: Floats


class Smoothing(NamedTuple):
    """What a tree's tables owe to their pseudo-counts."""

    marginals: Floats  # p(b), of shape (positions, codes)
    uniform_parts: Floats  # α / (n + α) for each position, and 0 where its table was dropped
    edge_counts: list[float]  # α for each edge


@dataclass(frozen=True, eq=False)
class TreePrior:
    """A prior over codes in which each position depends on at most one other.

    `dependence` is what the edges add to the mean log p(y) of a row that the fit left out.
    `optimism` is how much higher the mean log p(y) of the fitted rows is than that of such a row.
    """

    terms: Floats  # (positions, codes)
    edges: list[Edge]  # parents come before their children
    dependence: float
    optimism: float
    smoothing: Smoothing | None = None  # The pickles of earlier releases lack it.

    def log_probability(self, codes: LatentCodes) -> Floats:
        total = np.zeros(codes.shape[1])
        for terms, column in zip(self.terms, codes, strict=True):
            total += terms[column]
        for parent, child, starts, entries, lifts in self.edges:
            kernel.add_entries(starts, entries, lifts, codes[parent], codes[child], total)
        return total

    def surprise(self, probabilities: Floats) -> Floats:
        total = probabilities.reshape(len(probabilities), -1) @ self.terms.ravel()
        for parent, child, starts, entries, lifts in self.edges:
            table: Any = scipy.sparse.csr_array((lifts, entries, starts), (len(starts) - 1,) * 2)
            total += ((probabilities[:, parent] @ table) * probabilities[:, child]).sum(axis=1)
        return -total

    def resmoothed(self, factor: float) -> "TreePrior":
        """The same tree, with every pseudo-count multiplied by `factor`."""
        assert self.smoothing is not None
        before, uniform_parts, edge_counts = self.smoothing
        added = (factor - 1) * uniform_parts[:, None]
        marginals = (before + added / before.shape[1]) / (1 + added)
        terms, edges = np.log(marginals), []
        for edge, alpha in zip(self.edges, edge_counts, strict=True):
            counts = np.expm1(edge.lifts) * alpha * before[edge.child, edge.entries]
            pairs = scipy.sparse.csr_array((counts, edge.entries, edge.starts), terms.shape[1:] * 2)
            edges.append(_join(edge.parent, edge.child, pairs, alpha * factor, marginals, terms))
        return replace(self, terms=terms, edges=edges, smoothing=None)

    def surprise_range(self) -> tuple[float, float]:
        """Bounds on -log p(y) over all codes.

        The likeliest code is found from the leaves up. The upper bound leaves out the lifts, none
        of which is negative.
        """
        best, is_root = self.terms.copy(), np.ones(len(self.terms), bool)
        for parent, child, starts, entries, lifts in reversed(self.edges):
            seen = np.flatnonzero(np.diff(starts))
            below = np.full(best.shape[1], best[child].max())
            lifted = np.maximum.reduceat(lifts + best[child, entries], starts[seen])
            below[seen] = np.maximum(below[seen], lifted)
            best[parent] += below
            is_root[child] = False
        return -float(best[is_root].max(axis=1).sum()), -float(self.terms.min(axis=1).sum())


def fit_tree(
    codes: LatentCodes,
    weights: Floats,
    n_codes: int,
    rng: np.random.Generator,
    *,
    has_edges: bool = True,
    smoothing: float | None = None,
) -> TreePrior:
    """Fit a Chow–Liu tree to the codes or, without `has_edges`, independent positions.

    Without `smoothing`, each α maximises the evidence, and a table that chance could explain is
    dropped.
    """
    # Weights that average less than 1 are shares, of rows that were each seen once.
    weights = weights * max(1, len(weights) / weights.sum())
    n_positions, total = len(codes), weights.sum()
    fixed = None if smoothing is None else smoothing * n_codes
    marginals, optimism, dependence = np.empty((n_positions, n_codes)), 0.0, 0.0
    uniform_parts, edge_counts = [], []
    for marginal, column in zip(marginals, codes, strict=True):
        counts = np.bincount(column, weights, n_codes).astype(np.float64)
        seen = counts[counts > 0]
        table = _Counts.of(seen, np.full(len(seen), 1 / n_codes), np.array([total]))
        alpha = fixed or table.best_pseudo_count(_ODDS * n_positions)
        marginal[:] = (counts + alpha / n_codes) / (total + alpha) if alpha else 1 / n_codes
        uniform_parts.append(alpha / (total + alpha) if alpha else 0.0)
        optimism += (table.gain(alpha) - table.gain(alpha, left_out=1)) / total if alpha else 0

    terms, edges = np.log(marginals), []
    tree = _strongest_tree(codes, weights, n_codes, rng) if has_edges else []
    for parent, child in tree:
        pairs: Any = scipy.sparse.csr_array(
            (weights, (codes[parent], codes[child])), (n_codes,) * 2
        )
        pairs.sum_duplicates()
        totals, expected = pairs.sum(axis=1), marginals[child, pairs.indices]
        table = _Counts.of(pairs.data, expected, totals[totals > 0])
        if alpha := fixed or table.best_pseudo_count(_ODDS * n_positions**2):
            edges.append(_join(parent, child, pairs, alpha, marginals, terms))
            edge_counts.append(alpha)
            held_out = table.gain(alpha, left_out=1)
            dependence += held_out / total
            optimism += (table.gain(alpha) - held_out) / total
    smoothed = Smoothing(marginals, np.array(uniform_parts), edge_counts)
    return TreePrior(terms, edges, max(dependence, 0.0), optimism, smoothed)


def _join(
    parent: int, child: int, pairs: Any, alpha: float, marginals: Floats, terms: Floats
) -> Edge:
    """Make an edge from a sparse table of counts, and add its part to the parent's `terms`."""
    terms[parent] -= np.log1p(pairs.sum(axis=1) / alpha)
    lifts = np.log1p(pairs.data / (alpha * marginals[child, pairs.indices]))
    return Edge(parent, child, pairs.indptr.astype(np.int64), pairs.indices.astype(np.int32), lifts)


class _Counts(NamedTuple):
    """A table's occupied cells, with their probabilities under the simpler table.

    Cells that agree in both are kept once, with their number in `repeats`.
    """

    counts: Floats
    expected: Floats
    repeats: NDArray[Any]
    totals: Floats  # of its occupied rows

    @classmethod
    def of(cls, counts: Floats, expected: Floats, totals: Floats) -> "_Counts":
        (i, some_counts), (j, some_expected) = pd.factorize(counts), pd.factorize(expected)
        kind, kinds = pd.factorize(i * len(some_expected) + j)
        i, j = np.divmod(kinds, len(some_expected))
        return cls(some_counts[i], some_expected[j], np.bincount(kind), totals)

    def best_pseudo_count(self, least_odds: float) -> float | None:
        """The α of the highest evidence, or None if chance could explain the table.

        The table must be at least `least_odds` times as probable as the simpler one.
        """
        evidence = [self._log_odds(alpha) for alpha in _PSEUDO_COUNTS]
        is_real = max(evidence) > math.log(least_odds)
        return float(_PSEUDO_COUNTS[np.argmax(evidence)]) if is_real else None

    def gain(self, alpha: float, left_out: int = 0) -> float:
        """The gain in log-likelihood over the simpler table.

        With `left_out=1`, each row is scored by a table that does not count that row.
        """
        cells = np.log1p(np.maximum(self.counts - left_out, 0) / (alpha * self.expected))
        rows = np.log1p(np.maximum(self.totals - left_out, 0) / alpha)
        return float((self.repeats * self.counts * cells).sum() - (self.totals * rows).sum())

    def _log_odds(self, alpha: float) -> float:
        """The log odds of a Dirichlet–multinomial table against the simpler one, its mean."""
        shares = alpha * self.expected
        cells = gammaln(shares + self.counts) - gammaln(shares) - self.counts * np.log(shares)
        rows = gammaln(alpha + self.totals) - gammaln(alpha) - self.totals * math.log(alpha)
        return float((self.repeats * cells).sum() - rows.sum())


def _strongest_tree(
    codes: LatentCodes, weights: Floats, n_codes: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """The (parent, child) edges of the best tree, from position 0 down.

    If the positions are many, they are compared on a sample of the rows.
    """
    n_pairs = math.comb(len(codes), 2)
    if n_pairs == 0:
        return []
    n_rows = max(_PAIRS_PER_CODE * codes.size, _PAIRS_ALWAYS) // n_pairs
    rows = rng.permutation(unweighted_rows(weights, rng))[:n_rows]
    scores = kernel.score_pairs(codes.take(rows, axis=1), n_codes)
    tree = minimum_spanning_tree(np.triu(scores.max() + 1 - scores, 1))
    order, parents = breadth_first_order(tree, 0, directed=False)
    return [(int(parents[child]), int(child)) for child in order[1:]]
