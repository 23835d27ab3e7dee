"""Plain versions of the analysis, and data to try it on."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import xlogy

from pylod import SLModel

LABELS = {"smokes": ["no", "yes"], "region": [10, 20, 99], "mood": list("abcdef")}


def mixed_survey(n=600, gaps=0.0, seed=0):
    """Two classes behind items with 2, 3 and 6 levels, each with labels of its own."""
    truth = SLModel.from_parameters(
        [0.6, 0.4],
        [
            [[0.85, 0.15], [0.2, 0.8]],
            [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]],
            [[0.35, 0.25, 0.15, 0.1, 0.08, 0.07], [0.07, 0.08, 0.1, 0.15, 0.25, 0.35]],
        ],
    )
    codes, _ = truth.sample(n, random_state=seed)
    X = pd.DataFrame({k: np.array(v)[codes[:, i]] for i, (k, v) in enumerate(LABELS.items())})
    is_gap = np.random.default_rng(seed + 1).random(X.shape) < gaps
    return X.mask(is_gap & ~is_gap.all(axis=1, keepdims=True))  # a blank row would be left out


def separated(shares, n_items=8, n=1000, seed=0, sureness=0.88):
    """Binary items whose pattern of high and low answers spells the class's number."""
    bits = [[(y >> (i % 2)) & 1 for y in range(len(shares))] for i in range(n_items)]
    high = np.where(bits, sureness, 1 - sureness)
    truth = SLModel.from_parameters(shares, [np.column_stack([1 - p, p]) for p in high])
    return truth.sample(n, random_state=seed)[0]


def codes_of(model, X):
    columns = pd.DataFrame(X).items()
    return np.column_stack(
        [pd.Index(c).get_indexer(x) for c, (_, x) in zip(model.categories_, columns, strict=True)]
    )


def joint(prior, emissions, codes):
    """p(x, y), with -1 for an answer that is summed out."""
    table = np.tile(prior, (len(codes), 1))
    for column, emission in zip(codes.T, emissions, strict=True):
        table = table * np.where(column[:, None] < 0, 1, emission.T[column])
    return table


def cells(model):
    """Every possible row, and p(x, y)."""
    codes = np.array(list(itertools.product(*(range(len(c)) for c in model.categories_))))
    return codes, joint(model.prior_, model.emissions_, codes)


def numerical_errors(model, X, method, product_prior=False, weights=1, held=(), added=None):
    """Standard errors by finite differences, in probabilities rather than in log-odds.

    `held` lists (item, class) pairs whose first answer keeps its probability.
    """
    added = model.smoothing if added is None else added
    codes, sizes = codes_of(model, X), model.latent_shape_
    prior = model.prior_.reshape(sizes)
    factors = [prior.sum(1), prior.sum(0)] if product_prior else [model.prior_]
    parts = [*factors, *(row for table in model.emissions_ for row in table)]
    estimate = np.concatenate([part[:-1] for part in parts])
    ends = np.cumsum([len(part) - 1 for part in parts])
    is_free = np.ones(len(estimate), bool)
    for item, y in held:
        is_free[ends[len(factors) - 1 + item * len(model.prior_) + y]] = False
    point = estimate[is_free]

    def unpack(free):
        values = estimate.copy()
        values[is_free] = free
        pieces = np.split(values, ends[:-1])
        whole = [np.append(piece, 1 - piece.sum()) for piece in pieces]
        prior = np.outer(*whole[:2]).ravel() if product_prior else whole[0]
        rows = whole[len(factors) :]
        return prior, [np.array(rows[i : i + len(prior)]) for i in range(0, len(rows), len(prior))]

    def flat(free):
        prior, emissions = unpack(free)
        return np.vstack([prior, *(table.T for table in emissions)]).ravel()

    def log_p(free):
        return np.log(joint(*unpack(free), codes).sum(axis=1))

    def objective(free):
        return (weights * log_p(free)).sum() + xlogy(added, flat(free)).sum()

    if method == "opg":
        scores = derivative(log_p, point)
        information = (weights * scores) @ scores.T
    else:
        information = -derivative(lambda at: derivative(objective, at), point)
    jacobian = derivative(flat, point)
    variances = np.diag(jacobian.T @ np.linalg.inv(information) @ jacobian)
    return np.sqrt(variances).reshape(-1, len(model.prior_))


def design_covariance(scores, weights, strata=None, clusters=None):
    """Of a weighted total: each stratum's covariance of cluster totals, times their number."""
    n = len(scores)
    keys = [
        np.zeros(n) if strata is None else strata,
        np.arange(n) if clusters is None else clusters,
    ]
    totals = pd.DataFrame(scores * weights[:, None]).groupby(keys).sum()
    return sum(len(part) * part.cov().to_numpy() for _, part in totals.groupby(level=0))


def derivative(function, at, h=2e-5):
    """Central differences, with a row for each coordinate."""
    steps = h * np.eye(len(at))
    return np.array([(function(at + d) - function(at - d)) / (2 * h) for d in steps])
