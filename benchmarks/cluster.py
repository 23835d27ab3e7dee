"""The cost of one EM step on a Dask cluster of two one-thread workers, against two threads."""

from functools import partial
from typing import Any

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import pylod
from benchmarks.measuring import duration, median_time, print_header, print_row

CASES = [(1000, 8, 2), (1000, 8, 32), (1_000_000, 8, 2), (1_000_000, 128, 2)]


def seconds_per_step(X: Any, n_states: int, n_threads: int) -> float:
    """From a fit long enough that its steps stand out from the time to set it up."""
    model = pylod.SLModel(n_states, n_init=1, tol=0, accelerate=False, n_threads=n_threads)
    set_up, _ = median_time(lambda: model.set_params(max_iter=0).fit(X), most_runs=3)
    n_steps, seconds = 8, 0.0
    while seconds < 3 * set_up + 0.5:
        n_steps *= 2
        seconds, _ = median_time(partial(model.set_params(max_iter=n_steps).fit, X), most_runs=1)
    return (seconds - set_up) / n_steps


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
