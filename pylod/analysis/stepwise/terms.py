"""Covariates as the terms of a regression, and what is said about them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from pylod._support.labels import listed
from pylod._support.types import Floats
from pylod.data.covariates import Covariates
from pylod.mixture.terms.logit import LogitPrior

_ORDINARY_SPREADS = 0.1, 100  # Between these, the effect of one unit is easy to read.
_STEEP = 0.25  # of the steepest slope that has no finite estimate


def orthonormal(covariates: Covariates, matrix: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """An intercept and uncorrelated terms, and what takes their coefficients to the user's."""
    standard = np.nan_to_num((matrix - covariates.centres) / covariates.scales)
    standard = np.column_stack([np.ones(len(matrix)), standard])
    root: Any = np.linalg.qr(standard * np.sqrt(weights / weights.sum())[:, None], mode="r")
    root *= np.sign(root.diagonal())[:, None]  # The intercept stays +1.
    whiten = solve_triangular(root, np.eye(len(root)))
    return standard @ whiten, LogitPrior(2, covariates).to_user_units @ whiten


def readable_units(covariates: Covariates) -> Floats:
    """A step in the intercept and in each term over which its effect shows in a few digits.

    It is 1, or a power of ten near the spread of a term such as an income.
    """
    spreads = _spreads(covariates)
    is_ordinary = (_ORDINARY_SPREADS[0] <= spreads) & (spreads < _ORDINARY_SPREADS[1])
    return np.r_[1, np.where(is_ordinary, 1, 10 ** np.floor(np.log10(spreads)))]


def first_levels(covariates: Covariates) -> list[str]:
    """The levels that have no term, since the others are against them, named as terms are."""
    pairs = zip(covariates.names, covariates.levels, strict=True)
    return [f"{name}: {labels[0]}" for name, labels in pairs if labels is not None]


def _spreads(covariates: Covariates) -> Floats:
    """The step between a term's two values, or else its standard deviation."""
    ranges = covariates.highest - covariates.lowest
    return np.where(covariates.is_two_valued, ranges, covariates.scales)


def tested_together(covariates: Covariates) -> Iterator[tuple[str, list[int]]]:
    """The titles and the terms of the tests: all the levels of a covariate, and each term."""
    for name in covariates.names:
        own = [j for j, of in enumerate(covariates.covariate_of_term) if of == name]
        if len(own) > 1:
            yield str(name), own
        yield from ((covariates.terms[j], [j]) for j in own)


def separating(
    covariates: Covariates, slopes: Floats, is_open: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The steep ones among the open slopes. Both have a row for each logit, and a column per term.

    Where one term predicts every row, the slopes of all the others are open too, but stay flatter.
    """
    effects = np.where(is_open, abs(slopes) * _spreads(covariates), 0)
    return is_open & (effects >= _STEEP * effects.max(axis=1, keepdims=True))


def culprits(covariates: Covariates, is_open: NDArray[np.bool_]) -> str:
    """The terms that have an open slope in any row of `is_open`, or else all the covariates."""
    terms: list[Any] = [covariates.terms[j] for j in np.flatnonzero(is_open.any(axis=0))]
    return listed(terms or list(covariates.names))
