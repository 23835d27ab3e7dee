"""The label models and their measures in plain NumPy, by brute force. Nothing here is pylod's."""

import itertools
import math

import numpy as np
from scipy.special import logsumexp, xlogy


def random_model(rng, n_levels, latent_shape, independent=False, concentration=1.0):
    """A prior with one axis per latent, and one (joint states, levels) table per variable."""
    n_states = math.prod(latent_shape)
    prior = rng.dirichlet(np.ones(n_states))
    if independent:
        prior = factorised(prior, latent_shape)
    emissions = [rng.dirichlet(np.full(k, concentration), n_states) for k in n_levels]
    return prior.reshape(latent_shape), emissions


def random_rows(rng, n_rows, n_levels, gaps=0.0):
    codes = rng.integers(n_levels, size=(n_rows, len(n_levels))).astype(np.int16)
    codes[rng.random(codes.shape) < gaps] = -1
    return codes


def all_states(n_levels):
    return np.array(list(itertools.product(*map(range, n_levels))))


def as_table(prior, emissions):
    """The kernels' form of the parameters."""
    return np.ascontiguousarray(np.vstack([np.ravel(prior), *(table.T for table in emissions)]))


def infer(prior, emissions, codes):
    """log p(x) and p(y|x). -1 is a gap; a row that is ruled out takes the prior."""
    with np.errstate(divide="ignore", invalid="ignore"):
        joint = np.tile(np.log(np.ravel(prior)), (len(codes), 1))
        for table, column in zip(emissions, codes.T, strict=True):
            joint += np.where(column[:, None] < 0, 0, np.log(table.T[column]))
        log_likelihood = logsumexp(joint, axis=1)
        posterior = np.exp(joint - log_likelihood[:, None])
    posterior[np.isneginf(log_likelihood)] = np.ravel(prior)
    return log_likelihood, posterior


def factorised(tables, latent_shape):
    """The product of the marginals of each distribution along the last axis."""
    result = np.ones_like(tables)
    for latent in all_states(latent_shape).T:
        result *= tables @ (latent[:, None] == latent[None, :])
    return result


def expected_counts(prior, emissions, codes, weights, product_posterior=False):
    log_likelihood, posterior = infer(prior, emissions, codes)
    if product_posterior:
        posterior = factorised(posterior, prior.shape)
    weighted = weights[:, None] * posterior
    counts = [
        weighted.T @ (column[:, None] == np.arange(table.shape[1]))
        for table, column in zip(emissions, codes.T, strict=True)
    ]
    return weighted.sum(axis=0), counts, weights @ log_likelihood


def step(prior, emissions, codes, weights, product_prior, product_posterior, smoothing=0.0):
    """One step of EM or of exact wake-sleep."""
    totals, counts, _ = expected_counts(prior, emissions, codes, weights, product_posterior)
    new_prior = (totals + smoothing) / (totals + smoothing).sum()
    if product_prior:
        new_prior = factorised(new_prior, prior.shape)
    tables = [(c + smoothing) / (c + smoothing).sum(axis=1, keepdims=True) for c in counts]
    return new_prior.reshape(prior.shape), tables


def measures(prior, emissions, codes, weights, posterior_of=None):
    """Every measure, from the whole table over X and Y. `codes` must be complete."""
    n_levels = [table.shape[1] for table in emissions]
    log_p, posterior = infer(prior, emissions, all_states(n_levels))
    if posterior_of:
        posterior = posterior_of(posterior)
    rows = np.ravel_multi_index(codes.T, n_levels)
    p_data = np.bincount(rows, weights, len(log_p)) / weights.sum()
    f = -xlogy(posterior, np.ravel(prior)).sum(axis=1)
    q = np.exp(-f) / np.exp(-f).sum()
    divergence = f + xlogy(posterior, posterior).sum(axis=1)
    return {
        "f": f,
        "q": q,
        "lod": (xlogy(p_data, p_data) - xlogy(p_data, q)).sum(),
        "data_mi": p_data @ divergence,
        "model_mi": np.exp(log_p) @ divergence,
    }
