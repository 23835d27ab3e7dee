"""pylod inside somebody else's process. What could hang or spoil a process runs in its own."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import pylod
from pylod._kernels.runtime import HAS_OPENMP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and glibc")

X = np.random.default_rng(0).integers(3, size=(20_000, 10))
PREAMBLE = """
import numpy as np
X = np.random.default_rng(0).integers(3, size=(20_000, 10))
def fit(rows=X):
    import pylod
    return pylod.SLModel(9, n_init=1, max_iter=20, tol=0, random_state=0, n_threads=2).fit(rows)
"""


def fit(rows=X):
    return pylod.SLModel(9, n_init=1, max_iter=20, tol=0, random_state=0, n_threads=2).fit(rows)


def run_script(script, **environment):
    """The time limit only ends a hang."""
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_concurrent_fits_from_python_threads():
    with ThreadPoolExecutor(4) as pool:
        priors = [model.prior_ for model in pool.map(fit, [X] * 8)]
    assert_array_equal(priors, [fit().prior_] * 8)


def test_a_child_forked_after_a_fit_fits_too():
    output = run_script("""
        import os, signal
        before = fit().prior_
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(0 if np.array_equal(fit().prior_, before) else 1)
        print(os.wait()[1])
    """)
    assert output == ["0"]


@pytest.mark.parametrize("first", ["sklearn.cluster", "pylod._kernels.fit"])
def test_either_import_order_with_scikit_learn(first):
    output = run_script(
        f"""
        import {first}, sklearn.cluster, pylod._kernels.runtime
        for _ in range(2):
            sklearn.cluster.KMeans(3, n_init=1).fit(X)
            print(fit().log_likelihood_)
        print(pylod._kernels.runtime.thread_count())
        """,
        OMP_NUM_THREADS="2" if first == "sklearn.cluster" else "1",
    )
    assert output[:2] == [str(fit().log_likelihood_)] * 2
    has_two = first == "sklearn.cluster" and HAS_OPENMP and joblib.cpu_count() > 1
    assert output[2] == ("2" if has_two else "1")


def test_read_only_maps_in_joblib_workers(tmp_path):
    model = fit()
    joblib.dump((model, X), tmp_path / "both")
    mapped_model, mapped = joblib.load(tmp_path / "both", mmap_mode="r")
    names = ["score", "score_samples", "predict", "predict_proba", "transform", "bic"]
    calls = [joblib.delayed(getattr(mapped_model, name))(mapped) for name in names]
    calls += [joblib.delayed(pylod.lod)(mapped_model, mapped), joblib.delayed(model.fit)(mapped)]
    *answers, lod, refitted = joblib.Parallel(2)(calls)
    for name, answer in zip(names, answers, strict=True):
        assert_array_equal(answer, getattr(model, name)(X))
    assert lod == pylod.lod(model, X)
    assert_array_equal(refitted.prior_, model.prior_)


def test_codes_that_need_no_conversion_are_not_written_to():
    rows = (2 * X).astype(np.int16)
    fit(rows).predict(rows)
    assert_array_equal(rows, 2 * X)


def test_no_lasting_change_to_the_process(isa):
    def state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return pools, np.random.get_state()[1].tolist(), np.geterr()  # noqa: NPY002

    def work():
        pylod.lod(fit(), X)
        pylod.CIModel(method="sampled", n_init=2, max_iter=2).fit(X[:, :4])
        pylod.RBM(3, max_iter=1).fit(X[:200] > 0).score(X[:200] > 0)

    work()  # loads every library
    before = state()
    work()
    assert state() == before
    tiny = sys.float_info.min
    assert (tiny / 4) * 4 == tiny  # denormals are neither flushed nor read as zero


def test_ctrl_c_stops_every_long_kernel_of_the_label_models():
    """Each call would run for hours, or at least minutes, if it did not poll for signals."""
    output = run_script("""
        import pylod
        from tests.interrupts import assert_ctrl_c_stops
        endless = dict(max_iter=10**12, tol=0, n_threads=2)
        huge = pylod.SLModel.from_parameters([0.5, 0.5], [[[0.3, 0.7], [0.6, 0.4]]] * 36)
        models = [
            (pylod.SLModel(9, n_init=1, **endless), X),
            (pylod.CIModel(3, n_init=50, **endless), X[:, :3]),
            (pylod.SLModel(n_init=2, **endless), np.tile(X[:99], 50)),
            (pylod.CIModel(method="sampled", **endless), X[:, :3]),
        ]
        calls = [lambda m=model, rows=rows: m.fit(rows) for model, rows in models]
        calls.append(lambda: [pylod.lod(huge, [[0] * 36]) for _ in range(99)])
        flat = np.full(2**14, 2**-14), [np.full((2**14, 3), 1 / 3)] * 200
        many = pylod.SLModel.from_parameters(*flat)
        rows = np.tile(X, 20)
        calls.append(lambda: [many.score(rows) for _ in range(99)])
        expected = fit().prior_
        for call in calls:
            assert_ctrl_c_stops(call)
        print(any(hasattr(model, "prior_") for model, _ in models))
        again = models[0][0].set_params(max_iter=20, random_state=0).fit(X)
        print(np.array_equal(again.prior_, expected))
    """)
    assert output == ["False", "True"]


def test_ten_thousand_small_fits_leak_nothing():
    class MallocInfo(ctypes.Structure):
        _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]

    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if mallinfo is None:
        pytest.skip("needs glibc 2.33")
    mallinfo.restype = MallocInfo

    def held_after(n_fits):
        for _ in range(n_fits):
            model.fit(X[:20, :2])
        gc.collect()
        info = mallinfo()
        return np.array([info.field4 + info.field7, sys.getallocatedblocks()], float)

    model = pylod.SLModel(1, n_init=1, max_iter=2, tol=0, random_state=0)
    before = held_after(500)
    n_bytes, n_objects = held_after(10_000) - before
    # The smallest possible leak is 32 bytes, or one object, a fit.
    assert n_bytes < 160_000
    assert n_objects < 5000


def test_input_past_a_limit_is_refused_within_two_gigabytes():
    output = run_script(
        """
        import resource, pylod
        from pylod import SLModel, ILModel, CIModel, RBM
        wide = SLModel.from_parameters([0.5, 0.5], [[[0.3, 0.7], [0.6, 0.4]]] * 99)
        many = SLModel.from_parameters(np.full(2**16, 2**-16), [np.ones((2**16, 1))])
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        for call in [
            lambda: SLModel(10**7).fit(X),
            lambda: ILModel(64).fit(X),
            lambda: SLModel(60_000, categories=[range(30_000)] * 10).fit(X),
            lambda: SLModel(categories=[range(10**12)] * 10).fit(X),
            lambda: SLModel(n_init=10**10).fit(X),
            lambda: SLModel().fit(np.broadcast_to(0, (2**31, 2))),
            lambda: SLModel().fit(np.broadcast_to(0, (2, 2**28))),
            lambda: SLModel().fit(np.arange(10**6)[:, None]),
            lambda: CIModel(method="sampled").fit(np.tile(X, 3)),
            lambda: pylod.lod(wide, [[0] * 99]),
            lambda: pylod.mutual_information(wide),
            lambda: wide.sample(10**12),
            lambda: many.predict_proba(np.zeros((10**5, 1))),
            lambda: RBM.from_parameters(np.zeros((99, 99)), [0] * 99, [0] * 99).log_partition(),
        ]:
            try:
                call()
            except ValueError as error:
                print("limit" in str(error) or "estimate_" in str(error))
        """,
        OPENBLAS_NUM_THREADS="1",
        OMP_NUM_THREADS="1",
    )
    assert output == ["True"] * 14


def test_a_checkout_without_kernels_says_that_it_shadows_the_installed_copy(tmp_path):
    built = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(pylod.__file__).parent, tmp_path / "pylod", ignore=built)
    done = subprocess.run(
        [sys.executable, "-c", "import pylod"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "shadows any installed copy" in done.stderr
