"""Default threads against one thread, on idle cores and with one core kept busy.

Arguments, if any, pick the cases whose names contain them.
"""

import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import pylod
from benchmarks.measuring import duration, print_header, print_row

SECONDS_PER_TURN, N_TURNS = 0.15, 3
Work = Callable[[int | None], Any]


def cases() -> dict[str, Work]:
    rng = np.random.default_rng(0)
    answers = rng.integers(4, size=(20_000, 30), dtype=np.int8)
    pixels = rng.random((8, 784))[rng.integers(8, size=2000)] ** 4 > rng.random((2000, 784))
    few = pixels[:, :16]

    def fitting(make: Any, X: Any, *arguments: Any, **settings: Any) -> Work:
        return lambda n: make(*arguments, n_threads=n, random_state=0, **settings).fit(X)

    def on_fitted(work: Work, method: Callable[[Any], Any]) -> Work:
        models = {n: work(n) for n in (1, None)}
        return lambda n: method(models[n])

    one_start = fitting(pylod.SLModel, answers, 8, n_init=1, max_iter=200, tol=0)
    small = fitting(pylod.SLModel, answers[:, :10], 8, n_init=1, max_iter=5, tol=0)
    return {
        "SL, one start": one_start,
        "SL, 20 starts": fitting(pylod.SLModel, answers[:1500, :12], 4, max_iter=100, tol=0),
        "CI, one start": fitting(pylod.CIModel, answers, 3, n_init=1, max_iter=100, tol=0),
        "SL, predict_proba": on_fitted(one_start, lambda model: model.predict_proba(answers)),
        "LOD": on_fitted(small, lambda model: pylod.lod(model, answers[:, :10])),
        "Training for LOD": fitting(pylod.SLModel, few, 4, n_init=1, max_iter=40, lod_weight=0.1),
        "RBM, 784 × 16": fitting(pylod.RBM, pixels, 16, max_iter=5),
        "RBM, 784 × 500": fitting(pylod.RBM, pixels, 500, max_iter=2),
        "Sigmoid net": fitting(pylod.SigmoidBeliefNet, pixels, (64, 16), max_iter=2),
        "Noisy-OR": fitting(pylod.NoisyOrNetwork, pixels[:500, :64], 4, n_rounds=1, max_iter=20),
    }


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as rival:
        try:
            yield
        finally:
            rival.kill()


def mean_seconds(work: Work, n_threads: int | None) -> float:
    """The mean, since a median would hide the calls that stall."""
    start, n_calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < SECONDS_PER_TURN:
        work(n_threads)
        n_calls += 1
    return seconds / n_calls


def in_turns(work: Work) -> tuple[float, float]:
    """One thread's seconds, and the default's over those."""
    turns = [(mean_seconds(work, 1), mean_seconds(work, None)) for _ in range(N_TURNS)]
    one, default = map(statistics.mean, zip(*turns, strict=True))
    return one, default / one


def main() -> None:
    warnings.simplefilter("ignore")
    parts = sys.argv[1:] or [""]
    chosen = {name: work for name, work in cases().items() if any(p in name for p in parts)}
    for work in chosen.values():
        work(1)
    idle = [in_turns(work) for work in chosen.values()]
    print_header("Work", "One thread", "Default ÷ one, idle", "With a busy core")
    with busy_core():
        for (name, work), (seconds, ratio) in zip(chosen.items(), idle, strict=True):
            print_row([name, duration(seconds), f"{ratio:.2f}", f"{in_turns(work)[1]:.2f}"])


if __name__ == "__main__":
    main()
