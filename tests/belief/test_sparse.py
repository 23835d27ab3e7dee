"""Sparse rows in the belief nets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix, csr_array
from sklearn.base import clone

from pylod import RBM, BoltzmannMachine, DeepBeliefNet, SigmoidBeliefNet
from pylod.belief.learning import training

RNG = np.random.default_rng(0)
X = (RNG.random((2000, 30)) < RNG.beta(0.3, 1.5, (4, 30))[RNG.integers(4, size=2000)]).astype(int)
MODELS = [RBM(6), SigmoidBeliefNet((5,)), DeepBeliefNet((6, 4))]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_sparse_rows_train_as_well_as_dense_ones_and_score_alike(model, monkeypatch):
    monkeypatch.setattr(training, "_CELLS_PER_PART", 30 * 700)
    model = clone(model).set_params(random_state=0, max_iter=40)
    dense, sparse = clone(model).fit(X), model.fit(csr_array(X))
    rates = X.mean(axis=0).clip(1e-9)
    independent = (X @ np.log(rates) + (1 - X) @ np.log1p(-rates)).mean()
    assert sparse.score(X) - independent > 0.9 * (dense.score(X) - independent) > 1
    for method in "score", "score_samples", "transform", "predict_proba", "predict":
        assert_allclose(getattr(model, method)(csc_matrix(X)), getattr(model, method)(X))


def test_watching_streaming_and_sampling_take_sparse_rows():
    rows = csr_array(X)
    rbm = RBM(4, max_iter=3, early_stopping=True, random_state=0).fit(rows).partial_fit(rows)
    assert_array_equal(rbm.gibbs(rows, random_state=0), rbm.gibbs(X, random_state=0))
    assert_allclose(rbm.free_energy(rows), rbm.free_energy(X))
    net = SigmoidBeliefNet((3,), max_iter=2, random_state=0).fit(rows, X_val=rows)
    assert_array_equal(net.infer(rows, 0), net.infer(X, 0))
    assert net.estimate_score(rows, random_state=0).value == pytest.approx(net.score(X), abs=0.05)
    assert net.bound(rows) == pytest.approx(net.bound(X))


@pytest.mark.parametrize(
    ("model", "rows", "cause"),
    [
        (RBM(), 2 * X, "holds 2"),
        (RBM(method="exact"), X, "does not take sparse"),
        (BoltzmannMachine(), X, "does not take sparse"),
    ],
)
def test_what_cannot_be_sparse_is_refused_by_name(model, rows, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        model.fit(csr_array(rows))
