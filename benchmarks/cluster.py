"""The cost of one EM step on a Dask cluster of two one-thread workers, against two threads."""

import time
from typing import Any

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import pylod
from benchmarks.measuring import duration, print_header, print_row

N_STEPS = 20
CASES = [(1000, 8, 2), (1000, 8, 32), (2_000_000, 8, 2), (2_000_000, 256, 2)]


def seconds_per_step(X: Any, n_states: int, n_threads: int) -> float:
    model = pylod.SLModel(n_states, n_init=1, tol=0, accelerate=False, n_threads=n_threads)
    seconds = []
    for max_iter in 0, 0, N_STEPS:  # the first warms up
        start = time.perf_counter()
        model.set_params(max_iter=max_iter).fit(X)
        seconds.append(time.perf_counter() - start)
    return (seconds[2] - seconds[1]) / N_STEPS


def main() -> None:
    print_header("Rows × 30 items", "States", "Partitions", "Step in memory", "Step on Dask")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        for n_rows, n_states, n_parts in CASES:
            rng = dask.array.random.default_rng(0)
            X = rng.integers(
                4, size=(n_rows, 30), dtype=np.int8, chunks=(-(-n_rows // n_parts), 30)
            )
            times = seconds_per_step(X.compute(), n_states, 2), seconds_per_step(X, n_states, 1)
            print_row([f"{n_rows:,}", n_states, n_parts, *map(duration, times)])


if __name__ == "__main__":
    main()
