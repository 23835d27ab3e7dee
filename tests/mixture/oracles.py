"""Mixtures of any kinds of item, written out with scipy.stats."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm, poisson

LOG_DENSITIES = {
    "categorical": lambda x, table: np.log(table.T[x.astype(int)]),
    "ordinal": lambda x, table: np.log(table.T[x.astype(int)]),
    "count": lambda x, table: poisson.logpmf(x[:, None], table[:, 0]),
    "continuous": lambda x, table: norm.logpdf(x[:, None], table[:, 0], np.sqrt(table[:, 1])),
}


def infer(prior, emissions, kinds, X):
    """log p(x) and p(y|x). A coded column holds its codes. `prior` may have a row per case."""
    logs = np.log(prior) + np.zeros((len(X), 1))
    for x, table, kind in zip(np.asarray(X, float).T, emissions, kinds, strict=True):
        logs[~np.isnan(x)] += LOG_DENSITIES[kind](x[~np.isnan(x)], table)
    log_p = np.logaddexp.reduce(logs, axis=1)
    return log_p, np.exp(logs - log_p[:, None])


def em_step(prior, emissions, kinds, X, weights, variances="free"):
    counts, tables = infer(prior, emissions, kinds, X)[1] * weights[:, None], []
    for x, table, kind in zip(np.asarray(X, float).T, emissions, kinds, strict=True):
        x, w = x[~np.isnan(x)], counts[~np.isnan(x)]
        if kind == "categorical":
            tables.append(w.T @ np.eye(table.shape[1])[x.astype(int)] / w.sum(axis=0)[:, None])
            continue
        means = x @ w / w.sum(axis=0)
        if kind == "count":
            tables.append(means[:, None])
            continue
        squares = (w * (x[:, None] - means) ** 2).sum(axis=0)
        spread = squares / w.sum(axis=0) if variances == "free" else squares.sum() / w.sum()
        tables.append(np.column_stack(np.broadcast_arrays(means, spread)))
    return counts.sum(axis=0) / weights.sum(), tables


def random_model(rng, kinds, n_classes, apart=1.0):
    def table(kind):
        if kind == "categorical":
            return rng.dirichlet([3, 3, 3], n_classes)
        if kind == "ordinal":
            return softmax(
                rng.normal(0, 0.3, 4) + np.outer(rng.normal(size=n_classes), range(4)), 1
            )
        if kind == "count":
            return rng.uniform(1, 1 + 8 * apart, (n_classes, 1))
        return np.column_stack([rng.normal(5, 2 * apart, n_classes), np.full(n_classes, 4.0)])

    return rng.dirichlet(np.full(n_classes, 20)), [table(kind) for kind in kinds]


def random_rows(rng, prior, emissions, kinds, n_rows, gaps=0.0, classes=None):
    classes, columns = rng.choice(len(prior), n_rows, p=prior) if classes is None else classes, []
    for table, kind in zip(emissions, kinds, strict=True):
        own = table[classes]
        if kind == "count":
            columns.append(rng.poisson(own[:, 0]))
        elif kind != "continuous":
            columns.append((own.cumsum(axis=1)[:, :-1] < rng.random((n_rows, 1))).sum(axis=1))
        else:
            columns.append(rng.normal(own[:, 0], np.sqrt(own[:, 1])))
    X = np.column_stack(columns).astype(float)
    is_gap = rng.random(X.shape) < gaps
    return np.where(is_gap & ~is_gap.all(axis=1, keepdims=True), np.nan, X)


def mixed_frame(n_rows=400, gaps=0.1):
    """Two clear classes, on two continuous items with two categorical ones between them."""
    kinds = ["continuous", "categorical", "categorical", "continuous"]
    emissions = [
        np.array([[0, 1], [3, 0.5]]),
        np.array([[0.7, 0.2, 0.1], [0.2, 0.3, 0.5]]),
        np.array([[0.2, 0.8], [0.7, 0.3]]),
        np.array([[100, 25], [90, 36.0]]),
    ]
    X = random_rows(np.random.default_rng(0), [0.6, 0.4], emissions, kinds, n_rows, gaps)
    return pd.DataFrame(X, columns=list("abcd")), dict(zip("abcd", kinds, strict=True))


def sandwich_parts(log_p, theta, weights, step=1e-4):
    """By central differences: the total score, the inverse information, and the outer product."""
    steps = step * np.eye(len(theta))

    scores = np.array([log_p(theta + h) - log_p(theta - h) for h in steps]) / (2 * step)
    information = np.empty((len(theta), len(theta)))
    for a, b in zip(*np.triu_indices(len(theta)), strict=True):
        along, across = steps[a] + steps[b], steps[a] - steps[b]
        bend = (
            log_p(theta + across)
            + log_p(theta - across)
            - log_p(theta + along)
            - log_p(theta - along)
        )
        information[a, b] = information[b, a] = bend @ weights / (2 * step) ** 2
    return scores @ weights, np.linalg.inv(information), scores * weights @ scores.T


def delta_method(function, theta, covariance, step=1e-6):
    jacobian = np.array(
        [function(theta + h) - function(theta - h) for h in step * np.eye(len(theta))]
    )
    return np.sqrt(np.einsum("a...,ab,b...->...", jacobian, covariance, jacobian)) / (2 * step)


STUDY = {
    "items": {"o": "ordinal", "n": "count", "r": "continuous"},
    "dependent": [("a", "b")],
    "covariates": ["z", "g"],
}


def study_frame(n_rows=600):
    """Two classes, with every kind of column between and around two dependent items."""
    rng = np.random.default_rng(0)
    z, g = rng.normal(40, 10, n_rows), rng.integers(3, size=n_rows)
    classes = (rng.logistic(size=n_rows) < (z - 44) / 10 + 0.5 * g - 0.5).astype(int)
    kinds = ["categorical", "ordinal", "count", "continuous", "categorical"]
    emissions = [
        np.array([[0.4, 0.1, 0.1, 0.05, 0.15, 0.2], [0.1, 0.1, 0.1, 0.4, 0.1, 0.2]]),
        softmax(np.outer([-0.6, 0.7], range(4)) + np.array([0, 0.3, 0.2, 0]), axis=1),
        np.array([[1.0], [4.0]]),
        np.array([[0, 1], [2, 2.0]]),
        np.array([[0.8, 0.2], [0.3, 0.7]]),
    ]
    cell, o, n, r, c = random_rows(rng, None, emissions, kinds, n_rows, classes=classes).T
    frame = pd.DataFrame({"a": cell // 3, "z": z, "o": o, "n": n, "b": cell % 3, "r": r, "c": c})
    return frame.mask(rng.random(frame.shape) < 0.08).assign(g=np.array(["p", "q", "s"])[g])
