"""How some rows use each latent variable of an encoder, and draws of their latent states."""

import numpy as np
from numpy.typing import NDArray

from pylod._support.draws import draw_categories
from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.metrics.encoder import Encoder, LatentCodes

_ROWS_FOR_WEIGHTS = 100_000


def marginals(encoder: Encoder, cases: Cases, rng: np.random.Generator) -> list[Floats]:
    """The mean over the cases of each latent variable's posterior."""
    shape, shares = encoder.latent_shape, cases.shares
    if encoder.lists_states:
        joint = encoder.aggregate_posterior(cases).reshape(shape)
        return [np.moveaxis(joint, j, 0).reshape(n, -1).sum(axis=1) for j, n in enumerate(shape)]
    if (hard := encoder.hard_codes(cases.codes)) is not None:
        return [np.bincount(column, shares, shape[0]).astype(np.float64) for column in hard]
    total, first = np.zeros((len(shape), shape[0])), 0
    for factors in encoder.factors(cases.codes, rng):
        total += np.tensordot(shares[first:][: len(factors)], factors, 1)
        first += len(factors)
    return list(total)


def draw_latents(
    encoder: Encoder, cases: Cases, rng: np.random.Generator
) -> tuple[LatentCodes, Floats]:
    """A weighted sample of the aggregate posterior, with a draw for each time that a row counts."""
    if (hard := encoder.hard_codes(cases.codes)) is not None:
        return hard, cases.weights
    rows = unweighted_rows(cases.weights, rng)
    if encoder.lists_states:
        states = draw_categories(encoder.aggregate_posterior(cases)[None], 0 * rows, rng)
        latents = np.array(np.unravel_index(states, encoder.latent_shape), np.int32)
    else:
        parts = encoder.factors(cases.codes[rows], rng)
        latents = np.hstack([draw_positions(factors, rng) for factors in parts])
    return latents, np.ones(len(rows))


def unweighted_rows(weights: Floats, rng: np.random.Generator) -> NDArray[np.intp]:
    """Row numbers, each repeated about as often as its weight says, or in proportion to it."""
    n_rows = round(min(max(weights.sum(), len(weights)), max(_ROWS_FOR_WEIGHTS, len(weights))))
    edges = weights.cumsum() * (n_rows / weights.sum())
    return edges.searchsorted(np.arange(n_rows) + rng.uniform(0.01, 0.99))


def draw_positions(probabilities: Floats, rng: np.random.Generator) -> LatentCodes:
    """One code for each row and position of probabilities of shape (rows, positions, codes)."""
    tables = probabilities.reshape(-1, probabilities.shape[2])
    drawn = draw_categories(tables, np.arange(len(tables)), rng)
    return np.ascontiguousarray(drawn.reshape(len(probabilities), -1).T, np.int32)
