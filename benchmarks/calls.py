"""Predictions for one row and for many, beside NumPy and scikit-learn."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import softmax
from sklearn.neural_network import BernoulliRBM

import pylod
from benchmarks.measuring import compare, in_turns
from benchmarks.workloads import mnist


def mnist_classes() -> tuple[pylod.SLModel, np.ndarray]:
    X = mnist(100).X[:10_000]
    settings = {"n_init": 1, "max_iter": 5, "tol": 0, "smoothing": 0.01, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        return pylod.SLModel(100, categories=[[0, 1]] * 784, n_threads=2, **settings).fit(X), X


def compare_calls(title: str, peer: str, ours: Callable, theirs: Callable, X: np.ndarray) -> None:
    n_calls = max(200 // len(X), 1)
    seconds = in_turns([lambda f=f: [f(X) for _ in range(n_calls)] for f in (ours, theirs)], 4)
    gap = np.abs(ours(X) - theirs(X)).max()
    compare(title, peer, (seconds[0] / n_calls, gap), (seconds[1] / n_calls, 0))


def compare_all() -> None:
    model, X = mnist_classes()
    off, on = np.log(model.emissions_).transpose(2, 0, 1)
    weights, biases = on - off, off.sum(axis=0) + np.log(model.prior_)

    def product(rows: np.ndarray) -> np.ndarray:
        return softmax(rows @ weights + biases, axis=1)

    for rows in X[:1], X:
        title = f"predict_proba, {len(rows):,} × 784, 100 classes"
        compare_calls(title, "NumPy", model.predict_proba, product, rows)
    peer = BernoulliRBM(500, n_iter=1, batch_size=100, random_state=0).fit(X[:1000])
    ours = pylod.RBM.from_sklearn(peer).transform
    compare_calls("RBM.transform, 1 × 784 × 500", "scikit-learn", ours, peer.transform, X[:1])
