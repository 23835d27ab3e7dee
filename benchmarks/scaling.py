"""Time and memory of ten plain steps at ten times the rows, the items and the states (Linux)."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import pylod
from benchmarks.measuring import duration, print_header, print_row

SIZES = [
    (100_000, 30, 8),
    (1_000_000, 30, 8),
    (10_000_000, 30, 8),
    (1_000_000, 300, 8),
    (1_000_000, 30, 80),
    (1_000_000, 30, 800),
]


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def measure(n_rows: int, n_items: int, n_states: int) -> tuple[float, float]:
    """Every row is distinct, which is the worst case."""
    X = np.random.default_rng(0).integers(4, size=(n_rows, n_items), dtype=np.int8)
    model = pylod.SLModel(n_states, n_init=1, max_iter=10, tol=0, accelerate=False, n_threads=2)
    model.fit(X[:100])
    before, start = megabytes("VmRSS"), time.perf_counter()
    model.fit(X)
    return time.perf_counter() - start, megabytes("VmHWM") - before


def main() -> None:
    print_header("Rows", "Items", "States", "Time", "Peak MB beyond input", "Rows × states, MB")
    for size in SIZES:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
            seconds, peak = fresh_process.submit(measure, *size).result()
        table = size[0] * size[2] * 8 / 1e6
        print_row([*(f"{n:,}" for n in size), duration(seconds), f"{peak:,.0f}", f"{table:,.0f}"])


if __name__ == "__main__":
    main()
