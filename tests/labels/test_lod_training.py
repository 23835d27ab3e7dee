import pickle

import numpy as np
import pytest
from scipy.special import rel_entr
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

import pylod
from pylod._kernels.lod import Objective
from pylod._kernels.shapes import Shape
from pylod.data.cases import collapse
from pylod.data.levels import Levels
from pylod.data.schema import Schema
from pylod.mixture.lod_training import LodTrainer
from pylod.mixture.recipe import Recipe
from tests import oracles
from tests.interrupts import assert_ctrl_c_stops

MODELS = [(pylod.SLModel, 8), (pylod.ILModel, 3), (pylod.CIModel, 3), (pylod.ICIModel, 3)]


@pytest.fixture(scope="module")
def patch():
    data = pylod.datasets.load_mnist_patches()["r12c10"]
    return data.X, data.sample_weight


def fit(patch, cls, size, **options):
    model = cls(size, **{"n_init": 2, "random_state": 0} | options)
    return model.fit(patch[0], sample_weight=patch[1])


@pytest.mark.parametrize("product_prior", [False, True])
@pytest.mark.parametrize("product_posterior", [False, True])
def test_the_gradient_in_the_roots_matches_finite_differences(product_prior, product_posterior):
    rng = np.random.default_rng(0)
    codes = np.column_stack([rng.integers(-1, n, size=60) for n in (2, 3, 6)]).astype(np.int16)
    recipe = Recipe((2, 3), product_prior, product_posterior, smoothing=0.6, lod_weight=0.3)
    structure = recipe.structure(Schema.coded(Levels.numbered([2, 3, 6])))
    trainer = LodTrainer(recipe, structure, collapse(codes))
    roots = rng.uniform(0.3, 1, trainer.roots.sizes.sum()) * rng.choice([-1, 1])
    rises = [
        trainer.evaluate(roots + step)[0].objective - trainer.evaluate(roots - step)[0].objective
        for step in np.eye(len(roots)) * 1e-5
    ]
    np.testing.assert_allclose(trainer.evaluate(roots)[1], np.divide(rises, 2e-5), atol=1e-8)


@pytest.mark.parametrize(("cls", "size"), MODELS)
def test_lod_falls_and_the_books_match_the_public_measures(patch, cls, size):
    plain, model = fit(patch, cls, size), fit(patch, cls, size, lod_weight=0.1)
    lod, gaps = pylod.lod(model, *patch), pylod.constraint_gaps(model, *patch)
    assert lod < pylod.lod(plain, *patch) - 0.1
    best = model.starts_.loc[model.starts_.objective.idxmax()]
    assert best.lod == pytest.approx(lod, abs=1e-10)
    assert model.log_likelihood_ == pytest.approx(model.score(patch[0], None, patch[1]), abs=1e-10)
    penalty = best.get("posterior_gap", 0)
    assert best.objective == pytest.approx(model.log_likelihood_ - 0.1 * lod - penalty, abs=1e-10)
    assert model.converged_
    assert len(model.objective_trace_) == model.n_iter_ + 1
    assert model.objective_trace_[-1] == best.objective
    assert (np.diff(model.objective_trace_) >= 0).all()
    if cls in (pylod.ILModel, pylod.ICIModel):
        assert gaps.prior < 1e-14
    if cls in (pylod.CIModel, pylod.ICIModel):
        assert penalty == pytest.approx(gaps.posterior, abs=1e-10)
        assert penalty < 0.01  # SL and IL leave about 0.2
    assert "lod" not in plain.starts_


@pytest.mark.parametrize("cls", [pylod.CIModel, pylod.ICIModel])
@pytest.mark.parametrize(("lod_weight", "gap_weight"), [(0.3, 1), (4.0, 4)])
def test_the_gap_weighs_as_much_as_likelihood_or_lod_whichever_is_more(cls, lod_weight, gap_weight):
    X = oracles.random_rows(np.random.default_rng(0), 60, [2, 3, 4])
    model = cls(2, n_init=1, max_iter=10, tol=0, lod_weight=lod_weight, random_state=0).fit(X)
    log_p, posterior = oracles.infer(model.prior_, model.emissions_, X)
    gap = rel_entr(posterior, oracles.factorised(posterior, (2, 2))).sum(axis=1).mean()
    lod = oracles.measures(model.prior_, model.emissions_, X, np.ones(60))["lod"]
    assert gap > 1e-6  # or any weight would pass
    expected = log_p.mean() - lod_weight * lod - gap_weight * gap
    assert model.objective_trace_[-1] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("n_states", "ceiling"), [(16, 0.50), (32, 0.13), (64, 0.02)])
def test_lod_on_the_eight_patches_for_a_thousandth_of_a_nat(n_states, ceiling):
    lods, costs = [], []
    for data in pylod.datasets.load_mnist_patches().values():
        patch = data.X, data.sample_weight
        plain = fit(patch, pylod.SLModel, n_states, n_init=1)
        model = fit(patch, pylod.SLModel, n_states, n_init=1, lod_weight=0.01)
        lods.append(pylod.lod(model, *patch))
        costs.append(plain.log_likelihood_ - model.log_likelihood_)
    assert np.mean(lods) < ceiling
    assert np.mean(costs) < 0.001


def test_the_best_start_is_that_of_the_whole_objective(patch):
    model = fit(patch, pylod.SLModel, 6, n_init=6, lod_weight=1.0)
    starts = model.starts_
    assert starts.objective.idxmax() != starts.log_likelihood.idxmax()
    assert model.log_likelihood_ == starts.log_likelihood[starts.objective.idxmax()]


def test_bits_do_not_depend_on_our_threads_or_those_of_blas():
    # Vectors this long are where OpenBLAS begins to split its dot products.
    X = np.random.default_rng(0).integers(20, size=(3000, 3))
    results = []
    for n in 1, 2, 7:
        model = pylod.SLModel(200, n_init=1, max_iter=8, tol=0, lod_weight=0.1, random_state=0)
        with threadpool_limits(n, user_api="blas"):
            before = threadpool_info()
            results.append(np.hstack(model.set_params(n_threads=n).fit(X).emissions_))
            assert threadpool_info() == before
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_rows_with_gaps_count_for_the_likelihood_only():
    rng = np.random.default_rng(0)
    X = (rng.random((300, 5)) < rng.choice([0.2, 0.8], (300, 1))).astype(float)
    X[:40, 0] = np.nan
    with pytest.warns(UserWarning, match="40 of 300"):
        model = pylod.SLModel(3, n_init=1, lod_weight=0.05, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(model.score(X), abs=1e-10)
    assert model.starts_.lod[0] == pytest.approx(pylod.lod(model, X[40:]), abs=1e-10)


def test_sampled_wake_sleep_leaves_no_stale_recognition_tables(patch):
    model = fit(patch, pylod.CIModel, 2, method="sampled", max_iter=500, lod_weight=0.1)
    marginals = model.transform(patch[0])
    expected = (marginals[:, :2, None] * marginals[:, None, 2:]).reshape(-1, 4)
    np.testing.assert_allclose(model.recognition_proba(patch[0]), expected, atol=1e-12)


def test_the_cap_warns_and_a_pickle_keeps_the_table_of_starts(patch):
    with pytest.warns(ConvergenceWarning):
        model = fit(patch, pylod.CIModel, 2, max_iter=3, lod_weight=0.1)
    assert (model.n_iter_, model.converged_) == (3, False)
    assert pickle.loads(pickle.dumps(model)).starts_.equals(model.starts_)


def test_jobs_that_cannot_be_done_are_refused():
    with pytest.raises(ValueError, match=r"lod_weight sums over every state of X.*10\^12"):
        pylod.SLModel(lod_weight=0.1).fit(np.eye(40))
    with pytest.raises(ValueError, match="every row of X has a missing answer"):
        pylod.SLModel(lod_weight=0.1).fit([[0, None], [None, 1], [1, None], [None, 0]])
    with pytest.raises(ValueError, match="lod_weight is 1e"):
        pylod.SLModel(lod_weight=1e300).fit(np.eye(3))
    with pytest.raises(ValueError, match="data in memory"):
        pylod.SLModel(lod_weight=0.1).fit(pytest.importorskip("dask.array").eye(3))


def test_ctrl_c_stops_the_kernel(n_threads):
    shape, one = Shape([2] * 40, [4]), np.ones(1)
    options = {"lod_weight": 1, "gap_weight": 0, "n_threads": n_threads}
    kernel = Objective(shape, np.zeros((1, 40), np.int16), one, one, **options)
    assert_ctrl_c_stops(lambda: kernel.evaluate(np.full(shape.table, -1.0)))


def test_an_interrupted_fit_does_not_look_fitted():
    model, before = pylod.SLModel(4, tol=0, max_iter=200, lod_weight=0.1), threadpool_info()
    assert_ctrl_c_stops(lambda: model.fit(np.eye(24)))
    assert threadpool_info() == before
    with pytest.raises(NotFittedError):
        model.predict(np.eye(24))
