import math

import joblib
import pytest

from pylod._support.jobs import map_tasks, task_seeds, threads_per_task


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_results_keep_their_order(backend, capsys):
    with joblib.parallel_config(backend):
        assert map_tasks(math.isqrt, [n * n for n in range(30)], n_jobs=2) == list(range(30))
    assert capsys.readouterr() == ("", "")


def test_the_bar_counts_the_tasks(capsys):
    map_tasks(abs, range(3), verbose=True)
    assert "3/3" in capsys.readouterr().err


def test_a_task_raises_in_the_caller():
    with pytest.raises(ValueError, match="nonnegative"):
        map_tasks(math.isqrt, [1, -1], n_jobs=2)


def test_more_tasks_keep_the_earlier_seeds():
    seeds = task_seeds(0, 50)
    assert len(set(seeds)) == 50
    assert task_seeds(0, 3) == seeds[:3]


def test_workers_share_the_cores():
    assert threads_per_task(None, 1024) == 1


@pytest.mark.parametrize("n_jobs", [0, 1.5, True, "2", 10**6])
def test_bad_n_jobs(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        map_tasks(abs, [1], n_jobs=n_jobs)
