"""The cost of one EM step on a Dask cluster of two one-thread workers, against two threads."""

from functools import partial
from typing import Any

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import pylod
from benchmarks.measuring import duration, median_time, print_header, print_row

CASES = [(1000, 8, 2, 1), (1000, 8, 32, 1), (1000, 8, 2, 20), (10**6, 8, 2, 1), (10**6, 8, 2, 20)]


def seconds_per_step(X: Any, n_states: int, n_threads: int, n_init: int) -> float:
    """From a fit long enough that its steps stand out from the time to set it up."""
    model = pylod.SLModel(n_states, n_init=n_init, tol=0, accelerate=False, n_threads=n_threads)
    set_up, _ = median_time(lambda: model.set_params(max_iter=0).fit(X), most_runs=3)
    n_steps, seconds = 8, 0.0
    while seconds < 3 * set_up + 0.5:
        n_steps *= 2
        seconds, _ = median_time(partial(model.set_params(max_iter=n_steps).fit, X), most_runs=1)
    return (seconds - set_up) / n_steps


def main() -> None:
    print_header("Rows × 30 items", "States", "Partitions", "Starts", "In memory", "On Dask")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        for n_rows, n_states, n_parts, n_init in CASES:
            rng = dask.array.random.default_rng(0)
            X = rng.integers(
                4, size=(n_rows, 30), dtype=np.int8, chunks=(-(-n_rows // n_parts), 30)
            )
            times = [
                seconds_per_step(x, n_states, n, n_init) for x, n in ((X.compute(), 2), (X, 1))
            ]
            print_row([f"{n_rows:,}", n_states, n_parts, n_init, *map(duration, times)])


if __name__ == "__main__":
    main()
