"""Threads that are shared with a host program: its BLAS, its OpenMP settings and its cores."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace

import joblib
import pytest
from threadpoolctl import threadpool_info

from pylod._kernels.runtime import HAS_OPENMP
from pylod._support import blas
from tests.test_guest import X, fit, run_script

needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or not HAS_OPENMP or joblib.cpu_count() < 2,
    reason="needs Linux, OpenMP and two cores",
)


def limits_of_overlapping_users(read):
    """What two threads read within their blocks, and after. The first to enter leaves first."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        users, within = [(first, ExitStack()), (second, ExitStack())], []
        for thread, block in users:
            thread.submit(block.enter_context, blas.single_blas_thread()).result()
        for thread, block in users:
            within.append(thread.submit(read).result())
            thread.submit(block.close).result()
        return within, [thread.submit(read).result() for thread, _ in users]


def test_blas_gets_its_threads_back_when_another_thread_leaves_last():
    def read():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = read()
    if before <= {1}:
        pytest.skip("BLAS has one thread anyway")
    assert limits_of_overlapping_users(read) == ([{1}, {1}], [before, before])


def test_a_blas_with_a_limit_for_each_thread_is_restored_in_each(monkeypatch):
    class PerThread(threading.local):
        num_threads = 4

        def set_num_threads(self, n_threads):
            self.num_threads = n_threads

    library = PerThread()
    libraries = SimpleNamespace(lib_controllers=[library], limit=nullcontext)
    monkeypatch.setattr(blas, "_libraries", lambda: libraries)
    assert limits_of_overlapping_users(lambda: library.num_threads) == ([1, 1], [4, 4])


@needs_two_cores
def test_a_limit_set_before_the_first_fit_counts():
    script = """
        import pylod, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            from pylod._kernels.runtime import thread_count
            print(thread_count())
        print(thread_count())
    """
    assert run_script(script, OMP_NUM_THREADS="2") == ["1", "2"]


@needs_two_cores
@pytest.mark.parametrize(
    ("setting", "has_a_copy_first"),
    [({"OMP_PROC_BIND": "true"}, False), ({"OMP_PLACES": "threads"}, True)],
)
def test_bound_threads_are_all_used(setting, has_a_copy_first):
    script = f"""
        import ctypes, glob, importlib.util, os
        folder = os.path.dirname(importlib.util.find_spec("sklearn").origin)
        for copy in glob.glob(folder + "/../scikit_learn.libs/libgomp*") * {has_a_copy_first}:
            ctypes.CDLL(copy)
        from pylod._kernels.runtime import thread_count
        print(thread_count(), len(os.sched_getaffinity(0)))
    """
    environment = setting | {"OMP_NUM_THREADS": "2"}
    assert run_script(script, **environment) == ["2", "1"]


@needs_two_cores
def test_a_child_that_is_first_to_import_pylod_after_its_parent_used_openmp():
    output = run_script("""
        import ctypes, os, signal
        def fork():
            if os.fork() == 0:
                signal.alarm(120)
                from pylod._kernels import runtime, infer, shapes
                rows, table = np.zeros((10**5, 1), np.int16), np.ones((2, 1))
                infer.posterior(shapes.Shape([1], [1]), table, rows, n_threads=2)
                print(runtime.thread_count(2), flush=True)
                os._exit(0)
            print(os.wait()[1], flush=True)
        fork()
        nothing = ctypes.CDLL(None).getpid
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
        fork()
    """)
    (is_shared,) = run_script("""
        from pylod._kernels import runtime
        print("libgomp.so" in open("/proc/self/maps").read())  # a wheel has its own, renamed
    """)
    assert output == ["2", "0", "1" if is_shared == "True" else "2", "0"]


@needs_two_cores
@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux's statistics")
def test_threads_that_queue_for_a_core_stop_meeting_and_no_bit_changes():
    """Threads that wait passively go to sleep at every meeting, and Linux counts that."""
    script = """
        import os, resource, pylod
        from pylod._kernels.runtime import thread_count
        thread_count()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        model = pylod.SLModel(9, n_init=1, max_iter=600, tol=0, random_state=0, n_threads=2)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        model.fit(X)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before, model.log_likelihood_)
    """
    n_sleeps, log_likelihood = run_script(script, OMP_WAIT_POLICY="passive")
    assert int(n_sleeps) < 300
    alone = fit().set_params(max_iter=600, n_threads=1).fit(X)
    assert float(log_likelihood) == alone.log_likelihood_
