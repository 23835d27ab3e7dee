"""Default RBMs on clustered data, and annealed log Z against the exact one.

python -m benchmarks.belief.modes [clusters] [intervals]
"""

import sys
import warnings

import numpy as np

from pylod import RBM, SLModel


def clustered(seed: int, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the centres of their four clusters."""
    rng = np.random.default_rng(seed)
    centres = rng.random((4, n_columns)) < 0.5
    cluster = rng.choice(4, n_rows, p=[0.55, 0.25, 0.15, 0.05])
    return centres[cluster] ^ (rng.random((n_rows, n_columns)) < 0.1), centres


def clusters() -> None:
    X, centres = clustered(0, 5000, 200)

    def shares(rows: np.ndarray) -> np.ndarray:
        nearest = (rows[:, None] != centres).sum(axis=2).argmin(axis=1)
        return np.bincount(nearest, minlength=4) / len(rows)

    print(f"SLModel(4): {SLModel(4, random_state=0).fit(X).score(X):.2f}")
    for n_hidden in 64, 16, 8:
        for seed in range(5):
            rbm = RBM(n_hidden, random_state=seed).fit(X)
            if n_hidden == 64:
                rbm.estimate_log_partition(seed, n_steps=500)
            drawn, _ = rbm.sample(2000, seed, n_steps=100 if n_hidden == 64 else None)
            error = np.abs(shares(drawn) - shares(X)).max()
            print(f"RBM({n_hidden}): {rbm.score(X):.2f}, shares within {error:.3f}", flush=True)


def intervals() -> None:
    """Every other RBM is rebuilt from its weights, and so knows nothing of the data."""
    kinds = [
        {"n_hidden": 16, "max_iter": 10},
        {"n_hidden": 16, "max_iter": 20, "jumps": False},
        {"n_hidden": 8, "max_iter": 20, "method": "cd"},
        {"n_hidden": 6, "max_iter": 60, "method": "exact", "n_init": 1},
    ]
    covers, widths = [], []
    for seed in range(40):
        with warnings.catch_warnings(action="ignore"):  # many are poor fits, on purpose
            rbm = RBM(random_state=seed, **kinds[seed % 4]).fit(clustered(seed, 1000, 200)[0])
        if seed // 4 % 2:
            rbm = RBM.from_parameters(rbm.weights_, rbm.visible_bias_, rbm.hidden_bias_)
        found, exact = rbm.estimate_log_partition(seed, n_steps=1000), rbm.log_partition()
        covers.append(found.low <= exact <= found.high)
        widths.append(found.high - found.low)
        print(f"{seed}: {found.low - exact:+.3f} to {found.high - exact:+.3f}", flush=True)
    print(f"{sum(covers)} of 40 intervals cover; their median width is {np.median(widths):.3f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["clusters", "intervals"]:
        {"clusters": clusters, "intervals": intervals}[name]()
