"""The speed of an RBM's training, exact log Z and annealed log Z, beside the alternatives.

    python -m benchmarks.belief.speed [epoch] [exact] [annealing]

The epoch is compared with PyTorch if that is installed.
"""

import importlib.util
import sys
import time
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

from benchmarks.belief import density_file
from pylod import RBM

N_THREADS = 2


def seconds(work: Callable[[], object], n_repeats: int = 5) -> float:
    time.sleep(0.3)  # the last library's threads spin for a while
    times = []
    for _ in range(n_repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def torch_epoch(X: np.ndarray) -> None:
    import torch

    torch.set_num_threads(N_THREADS)
    weights, b, c = 0.01 * torch.randn(784, 500), torch.zeros(784), torch.zeros(500)
    chains, step = torch.zeros(100, 500), 0.1 / 100
    for x in torch.from_numpy(X)[torch.randperm(len(X))].split(100):
        y = torch.addmm(c, x, weights).sigmoid_()
        fantasy = (torch.rand(100, 784) < torch.addmm(b, chains, weights.T).sigmoid_()).float()
        dreamt = torch.addmm(c, fantasy, weights).sigmoid_()
        chains = (torch.rand(100, 500) < dreamt).float()
        weights.addmm_(x.T, y, alpha=step).addmm_(fantasy.T, dreamt, alpha=-step)
        b += step * (x - fantasy).sum(0)
        c += step * (y - dreamt).sum(0)


def epoch() -> None:
    """A whole call of fit, with its checks of the input and its start, for one epoch."""
    X = density_file("binarized_mnist.npz")["train"][:10_000].astype(np.float32)
    print(f"One PCD-1 epoch: 10,000 rows, 784 x 500, batch 100, float32, {N_THREADS} threads")
    rivals = {"scikit-learn": seconds(lambda: BernoulliRBM(500, batch_size=100, n_iter=1).fit(X))}
    if importlib.util.find_spec("torch"):
        rivals["PyTorch"] = seconds(lambda: torch_epoch(X))
    for name, theirs in rivals.items():
        print(f"  {name:<28}{theirs:.3f} s")
    for solver in ("adam", "sgd"):
        rbm = RBM(500, max_iter=1, solver=solver, jumps=False, n_threads=N_THREADS)
        ours = seconds(lambda rbm=rbm: rbm.fit(X))
        ratios = ", ".join(f"{theirs / ours:.1f}x {name}" for name, theirs in rivals.items())
        print(f"  {f'pylod, solver={solver!r}':<28}{ours:.3f} s   {ratios}")


def numpy_log_partition(weights: np.ndarray, b: np.ndarray, c: np.ndarray) -> float:
    """Products of two tables of 2^10 half states, with one log for every 49 units."""
    bits = (np.arange(1024)[:, None] >> np.arange(10) & 1).astype(float)
    high, low = np.exp(bits @ weights[:, :10].T + b), np.exp(weights[:, 10:] @ bits.T)
    table, factors = (bits @ c[:10])[:, None] + bits @ c[10:], np.empty((49, 1024))
    for first in range(0, 784, 49):
        for row, half in zip(table, high[:, first : first + 49, None], strict=True):
            np.multiply(half, low[first : first + 49], out=factors)
            factors += 1
            row += np.log(factors.prod(axis=0))
    return float(logsumexp(table))


def exact() -> None:
    rbm = RBM(20, max_iter=2, random_state=0).fit(density_file("binarized_mnist.npz")["train"])
    parameters = rbm.weights_, rbm.visible_bias_, rbm.hidden_bias_
    np.testing.assert_allclose(rbm.log_partition(), numpy_log_partition(*parameters), rtol=1e-12)
    theirs = seconds(lambda: numpy_log_partition(*parameters), 3)
    ours = seconds(lambda: RBM.from_parameters(*parameters).log_partition())
    print(f"Exact log Z, 784 x 20: {ours:.3f} s, {theirs / ours:.1f}x NumPy ({theirs:.3f} s)")


def annealing() -> None:
    stored = density_file("rbm_CD25_500.npz")
    rbm = RBM.from_parameters(stored["W"], stored["visible_bias"], stored["hidden_bias"])
    began = time.perf_counter()
    found = rbm.estimate_log_partition(random_state=0)
    print(
        f"Annealed log Z, 784 x 500: {found.value:.2f} (95%: {found.low:.2f} to {found.high:.2f}; "
        f"published {float(stored['log_Z_published']):.2f}) in {time.perf_counter() - began:.1f} s"
    )


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (epoch, exact, annealing)}
    with threadpool_limits(N_THREADS):
        for chosen in sys.argv[1:] or benchmarks:
            benchmarks[chosen]()
