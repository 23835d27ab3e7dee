"""What the benchmarks share: the reference data, a stopwatch and a table."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

EQUAL_WITHIN = 1e-3  # nats per row; pomegranate computes in float32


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


def in_turns(works: Sequence[Callable[[], Any]], budget: float = 10.0) -> list[float]:
    """Median seconds of each. They take turns, so that the machine's moods touch all alike."""
    rounds: list[list[float]] = []
    end = time.perf_counter() + budget
    while len(rounds) < 3 or time.perf_counter() < end:
        rounds.append([])
        for work in works:
            time.sleep(0.15)  # the last library's threads spin for a while
            rounds[-1].append(median_time(work, 0.1)[0])
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(cells: Sequence[Any]) -> None:
    """A row of a Markdown table, at once, since the next may take minutes."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(title: str, peer: str, ours: tuple[float, float], theirs: tuple[float, float]) -> None:
    """A row for two pairs of seconds and result."""
    gap = ours[1] - theirs[1]
    verdict = f"{gap:+.0e}" if abs(gap) < EQUAL_WITHIN else f"{gap:+.3f}, not equal"
    ratio = theirs[0] / ours[0]
    print_row([title, duration(ours[0]), peer, duration(theirs[0]), f"{ratio:,.1f}×", verdict])
