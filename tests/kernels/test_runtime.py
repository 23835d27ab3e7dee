import joblib
import pytest
from threadpoolctl import threadpool_limits

from pylod._kernels import runtime

needs_openmp = pytest.mark.skipif(not runtime.HAS_OPENMP, reason="built without OpenMP")


def test_an_instruction_set_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv("PYLOD_ISA", "neon9")
    with pytest.raises(ValueError, match=r"'neon9'.*portable"):
        runtime.chosen_isa()


@needs_openmp
@pytest.mark.parametrize(("limit", "quota", "expected"), [(64, 1, 1), (3, 64, 3), (64, 5, 5)])
def test_the_default_follows_threadpoolctl_and_the_quota(limit, quota, expected, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setattr(runtime, "usable_cpus", runtime.usable_cpus.__wrapped__)
    with threadpool_limits(limit, "openmp"):
        assert runtime.thread_count() == expected
        assert runtime.thread_count(7) == 7


@pytest.mark.parametrize("n_threads", [0, -1, 1.5, 10**6, "2"])
def test_a_bad_thread_count_is_refused(n_threads):
    with pytest.raises(ValueError, match="n_threads"):
        runtime.thread_count(n_threads)
