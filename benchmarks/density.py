"""SL as a density model: size and smoothing are chosen on `valid`, and `test` is scored once."""

import argparse
import itertools
import time

import numpy as np

import pylod
from benchmarks.measuring import data_dir, duration, print_header, print_row

# The numbers of classes and the smoothings to try.
GRIDS = {
    "nltcs": ([16, 32, 64], [0.1, 1]),
    "msnbc": ([64, 128, 256], [0.1, 1]),
    "plants": ([100, 200, 400], [0.03, 0.1]),
    "baudio": ([50, 100, 200], [0.3, 1]),
    "binarized_mnist": ([500], [0.03, 0.1]),
}


def fit(X: np.ndarray, n_states: int, smoothing: float) -> pylod.SLModel:
    model = pylod.SLModel(n_states, n_init=1, smoothing=smoothing, random_state=0)
    # The tolerance is per row, and a row's log-likelihood grows with its width.
    return model.set_params(tol=1e-6 * X.shape[1], categories=[[0, 1]] * X.shape[1]).fit(X)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=GRIDS, default=list(GRIDS))
    print_header("Data", "Classes", "Smoothing", "Valid", "Test", "CPU time of the grid")
    for name in parser.parse_args().data:
        data, start = dict(np.load(data_dir() / f"density/{name}.npz")), time.process_time()
        models = (fit(data["train"], *settings) for settings in itertools.product(*GRIDS[name]))
        valid, best = max(((m.score(data["valid"]), m) for m in models), key=lambda pair: pair[0])
        scores = f"{valid:.3f}", f"{best.score(data['test']):.3f}"
        print_row(
            [name, best.n_states, best.smoothing, *scores, duration(time.process_time() - start)]
        )


if __name__ == "__main__":
    main()
