"""Models whose C is known at any width, and which uniform sampling gets wrong."""

import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import binom

import pylod


def trap(n_bits, rate, rare=1e-7):
    """A near-empty class of fair coins takes almost every state of X from a class of biased ones.

    Returns the model, rows from it, and their LOD. f(x) depends on the number of ones alone.
    """
    emissions = [[[0.5, 0.5], [1 - rate, rate]]] * n_bits
    model = pylod.SLModel.from_parameters([rare, 1 - rare], emissions)
    X = model.sample(200, random_state=0)[0]
    ones = np.arange(n_bits + 1)
    odds = ones * np.log(2 * rate) + (n_bits - ones) * np.log(2 - 2 * rate) + np.log(1 / rare - 1)
    surprise = -expit(odds) * np.log1p(-rare) - expit(-odds) * np.log(rare)
    log_c = logsumexp(binom.logpmf(ones, n_bits, 0.5) - surprise) + n_bits * np.log(2)
    shares = np.unique(X, axis=0, return_counts=True)[1] / len(X)
    return model, X, shares @ np.log(shares) + surprise[X.sum(axis=1)].mean() + log_c


def random_rbm(n_visible, n_hidden, scale, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, scale, (n_visible, n_hidden))
    biases = [rng.normal(0, 1, len(w)) - w.sum(axis=1) / 2 for w in (weights, weights.T)]
    return pylod.RBM.from_parameters(weights, *biases)
