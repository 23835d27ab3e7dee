"""Codes of many positions: `python -m benchmarks.codes coverage` or `scale`."""

import resource
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

import pylod
from benchmarks.measuring import print_header, print_row
from pylod import code_report, make_code_encoder
from tests.metrics import toy_codes as toy

N_SEEDS = 200


def cover(title: str, exact: float, estimate: Callable[..., pylod.Estimate]) -> None:
    value, _, low, high = np.array([estimate(random_state=seed) for seed in range(N_SEEDS)]).T
    covered, error = np.mean((low <= exact) & (exact <= high)), np.mean((value - exact) ** 2) ** 0.5
    cells = f"{exact:.3f}", f"{covered:.1%}", f"{error:.2g}", f"{np.median(high - low):.2g}"
    print_row([title, *cells])


def coverage() -> None:
    print_header("Case", "Exact value", "Covered", "RMS error", "Median width")
    train, X, states = toy.clustered(2000), toy.clustered(200, seed=1), toy.every_x()
    gain, information = partial(pylod.lod_gain, n_draws=500), pylod.estimate_mutual_information
    make = partial(pylod.make_code_encoder, n_codes=toy.N_CODES, X=train, random_state=0)
    hard, soft = make(toy.hard), make(toy.soft)
    sampled = make(toy.soft, prior=soft.log_prior)
    shuffled = np.where(states, X.mean(axis=0), 1 - X.mean(axis=0)).prod(axis=1)
    for title, encode, encoder, background, shares in [
        ("Gain, hard codes", toy.hard, hard, "uniform", None),
        ("Gain, soft codes, shuffled", toy.soft, soft, "shuffled", shuffled),
        ("Gain, f(x) sampled", toy.soft, sampled, "uniform", None),
    ]:
        exact = toy.true_gain(encode, encoder.log_prior, X, states, shares)
        cover(title, exact, partial(gain, encoder, X, background=background))
    encode, log_prior, rows, exact = toy.rare_peak(11)
    peak = pylod.make_code_encoder(encode, 2, X=rows, prior=log_prior)
    cover("Gain, heavy tail", exact, partial(gain, peak, rows))

    exact = toy.true_information(toy.joint_posterior(toy.soft, X))
    cover("MI, soft codes", exact, partial(information, soft, X, n_draws=500))
    exact = toy.true_rate(toy.soft, soft.log_prior, X)
    cover(
        "MI against the prior, f(x) sampled",
        exact,
        partial(information, sampled, X, against="prior"),
    )

    def rare_doubt(rows: np.ndarray) -> np.ndarray:
        """All but one row in 200 are sure of their code; that one spreads over every code."""
        return np.where(rows[:, :1, None] == 0, 0.25, np.eye(4)[rows[:, :1] % 2]).repeat(3, axis=1)

    rows = np.arange(200)[:, None]
    exact = toy.true_information(toy.joint_posterior(rare_doubt, rows))
    cover(
        "MI, heavy tail", exact, partial(information, make(rare_doubt, X=rows), rows, n_draws=500)
    )


def chained_codes(n_rows: int, n_positions: int, n_codes: int) -> np.ndarray:
    """Half the time a position's code is close to its neighbour's. The rows are the codes."""
    rng = np.random.default_rng(0)
    codes = np.empty((n_rows, n_positions), np.uint16)
    column = rng.integers(n_codes, size=n_rows)
    for position in range(n_positions):
        reach = np.where(rng.random(n_rows) < 0.5, 4, n_codes)
        codes[:, position] = column = (column + (rng.random(n_rows) * reach).astype(int)) % n_codes
    return codes


def scale() -> None:
    print_header("Rows × positions × codes", "Prior and report, CPU time", "Peak memory so far")
    for shape in (5000, 1, 2**16), (50_000, 16, 2**10), (50_000, 16, 2**16), (10**6, 64, 2**10):
        X, start = chained_codes(*shape), time.process_time()
        encoder = make_code_encoder(lambda rows: rows, shape[2], X=X, random_state=0)
        code_report(encoder, X, background="shuffled", random_state=0)
        seconds, usage = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        title = " × ".join(f"{size:,}" for size in shape)
        print_row([title, f"{seconds:.2g} s", f"{usage.ru_maxrss / 1e6:.2f} GB"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"coverage": coverage, "scale": scale}[sys.argv[1]]()
