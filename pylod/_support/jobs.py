"""Many independent fits, spread over joblib's workers."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import joblib

from pylod._kernels.runtime import MAX_THREADS, thread_count
from pylod._support.checks import as_generator
from pylod._support.progress import progress
from pylod._support.types import Seed

Task = TypeVar("Task")
Result = TypeVar("Result")


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
    unit: str = "fit",
) -> list[Result]:
    """`function(task)` for each task, in order, with a progress bar if `verbose`.

    The workers are threads, since kernels release the GIL, unless `joblib.parallel_config` names
    another back end. For equal results on all of them, put a seed from `task_seeds` in each task.
    """
    options: dict[str, Any] = {"n_jobs": check_n_jobs(n_jobs), "prefer": "threads"}
    try:
        run = joblib.Parallel(return_as="generator", **options)
    except ValueError:  # "multiprocessing" hands over its results only at the end
        run = joblib.Parallel(**options)
    results: list[Result] = []
    with progress(verbose, len(tasks), unit) as on_progress:
        for result in run(joblib.delayed(function)(task) for task in tasks):
            results.append(result)
            if on_progress:
                on_progress(len(results))
    return results


def task_seeds(random_state: Seed, n_tasks: int) -> list[int]:
    """One seed per task. A longer list begins with the shorter one."""
    return as_generator(random_state).integers(2**63, size=n_tasks).tolist()


def threads_per_task(n_threads: int | None, n_jobs: int | None) -> int:
    """`n_threads` if it is given, else an equal share of the cores for each worker."""
    if n_threads is not None:
        return thread_count(n_threads)
    return max(thread_count() // joblib.effective_n_jobs(check_n_jobs(n_jobs)), 1)


def check_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    is_whole = isinstance(n_jobs, numbers.Integral) and not isinstance(n_jobs, bool)
    if not is_whole or not 0 < abs(n_jobs) <= MAX_THREADS:
        raise ValueError(
            f"n_jobs must be None, from 1 to {MAX_THREADS}, or -1 for every core, got {n_jobs!r}"
        )
    return int(n_jobs)
