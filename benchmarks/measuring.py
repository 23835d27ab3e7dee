"""What the benchmarks share: the reference data, a stopwatch and a table."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


def data_dir() -> Path:
    if not os.environ.get("PYLOD_DATA"):
        sys.exit("set PYLOD_DATA to the folder of reference data")
    return Path(os.environ["PYLOD_DATA"])


def median_time(
    work: Callable[[], Result], budget: float = 6.0, most_runs: int = 31
) -> tuple[float, Result]:
    """Median seconds and the last result, over as many runs as begin within `budget` seconds."""
    seconds: list[float] = []
    while sum(seconds) < budget and len(seconds) < most_runs:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(cells: Sequence[Any]) -> None:
    """A row of a Markdown table, at once, since the next may take minutes."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
