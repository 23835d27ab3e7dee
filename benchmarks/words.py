"""Sparse word counts: beside a plain SciPy loop, what smoothing does, and a million documents."""

import resource
import warnings
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import pylod
from benchmarks.measuring import duration, in_turns, median_time, print_header, print_row

N_TOPICS, N_STEPS = 20, 20


def documents(n_rows: int, n_words: int, length: int) -> tuple[Any, np.ndarray]:
    """Zipf's law, with each topic's own twist. Returns the counts and the topics."""
    rng = np.random.default_rng(0)
    tables = rng.gamma(0.5, size=(N_TOPICS, n_words)) / np.arange(10, n_words + 10)
    topics, parts = np.arange(n_rows) * N_TOPICS // n_rows, []
    for table, n in zip(tables, np.bincount(topics), strict=True):
        words = rng.choice(n_words, n * length, p=table / table.sum()).astype(np.int32)
        entries = np.ones(len(words), np.float32), words, np.arange(n + 1, dtype=np.int32) * length
        parts.append(scipy.sparse.csr_array(entries, (n, n_words)))
        parts[-1].sum_duplicates()
    return scipy.sparse.vstack(parts, format="csr"), topics


def scipy_loop(X: Any) -> np.ndarray:
    tables = np.random.default_rng(0).dirichlet(np.ones(X.shape[1]), N_TOPICS).T
    prior = np.full(N_TOPICS, 1 / N_TOPICS)
    for _ in range(N_STEPS):
        posterior = softmax(X @ np.log(tables) + np.log(prior), axis=1)
        counts = X.T @ posterior + 0.01
        prior, tables = (posterior.sum(axis=0) + 0.01) / X.shape[0], counts / counts.sum(axis=0)
    return tables


def topic_model(**settings: Any) -> pylod.SLModel:
    return pylod.SLModel(N_TOPICS, items="multinomial", random_state=0, n_threads=2, **settings)


def main() -> None:
    warnings.simplefilter("ignore")
    plain = topic_model(n_init=1, max_iter=N_STEPS, tol=0, accelerate=False, smoothing=0.01)
    X, topics = documents(6000, 20_000, 150)
    doubles = X.astype(np.float64)
    ours, theirs = in_turns([lambda: plain.fit(X), lambda: scipy_loop(doubles)])
    print_header("6,000 × 20,000 words, 20 topics, 20 steps", "SciPy loop", "Ratio")
    print_row([duration(ours), duration(theirs), f"{theirs / ours:.1f}×"])

    print_header("smoothing=1 towards", "init", "Topics used", "Adjusted Rand index", "Time")
    for towards in "uniform", "frequencies":
        for init in "random", "kmeans":
            model = topic_model(n_init=3, smoothing=1, smooth_towards=towards, init=init)
            seconds, found = median_time(lambda model=model: model.fit_predict(X), most_runs=1)
            agreement = f"{adjusted_rand_score(topics, found):.3f}"
            print_row([towards, init, len(set(found)), agreement, duration(seconds)])

    X = documents(1_000_000, 100_000, 60)[0]
    seconds = median_time(lambda: plain.fit(X), most_runs=1)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print_header("1,000,000 × 100,000: entries", "20 steps", "Peak memory, with the data")
    print_row([f"{X.nnz:,}", duration(seconds), f"{peak:.2f} GB"])


if __name__ == "__main__":
    main()
