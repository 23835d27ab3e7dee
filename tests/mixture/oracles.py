"""Mixtures of any kinds of item, written out with scipy.stats."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import norm

LOG_DENSITIES = {
    "categorical": lambda x, table: np.log(table.T[x.astype(int)]),
    "continuous": lambda x, table: norm.logpdf(x[:, None], table[:, 0], np.sqrt(table[:, 1])),
}


def infer(prior, emissions, kinds, X):
    """log p(x) and p(y|x). A categorical column holds its codes."""
    logs = np.tile(np.log(prior), (len(X), 1))
    for x, table, kind in zip(np.asarray(X, float).T, emissions, kinds, strict=True):
        logs[~np.isnan(x)] += LOG_DENSITIES[kind](x[~np.isnan(x)], table)
    log_p = logsumexp(logs, axis=1)
    return log_p, np.exp(logs - log_p[:, None])


def em_step(prior, emissions, kinds, X, weights, variances="free"):
    counts, tables = infer(prior, emissions, kinds, X)[1] * weights[:, None], []
    for x, table, kind in zip(np.asarray(X, float).T, emissions, kinds, strict=True):
        x, w = x[~np.isnan(x)], counts[~np.isnan(x)]
        if kind == "categorical":
            tables.append(w.T @ np.eye(table.shape[1])[x.astype(int)] / w.sum(axis=0)[:, None])
            continue
        means = x @ w / w.sum(axis=0)
        squares = (w * (x[:, None] - means) ** 2).sum(axis=0)
        spread = squares / w.sum(axis=0) if variances == "free" else squares.sum() / w.sum()
        tables.append(np.column_stack(np.broadcast_arrays(means, spread)))
    return counts.sum(axis=0) / weights.sum(), tables


def random_model(rng, kinds, n_classes, apart=1.0):
    def table(kind):
        if kind == "categorical":
            return rng.dirichlet([3, 3, 3], n_classes)
        return np.column_stack([rng.normal(5, 2 * apart, n_classes), np.full(n_classes, 4.0)])

    return rng.dirichlet(np.full(n_classes, 20)), [table(kind) for kind in kinds]


def random_rows(rng, prior, emissions, kinds, n_rows, gaps=0.0):
    classes, columns = rng.choice(len(prior), n_rows, p=prior), []
    for table, kind in zip(emissions, kinds, strict=True):
        own = table[classes]
        if kind == "categorical":
            columns.append((own.cumsum(axis=1)[:, :-1] < rng.random((n_rows, 1))).sum(axis=1))
        else:
            columns.append(rng.normal(own[:, 0], np.sqrt(own[:, 1])))
    X = np.column_stack(columns).astype(float)
    return np.where(rng.random(X.shape) < gaps, np.nan, X)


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
