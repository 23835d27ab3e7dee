"""A noisy-OR network as an estimator: scikit-learn's contract, and ours."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pylod import NoisyOrNetwork
from pylod.belief.noisy_or import em, search


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    """Nothing here depends on how good a fit is."""
    monkeypatch.setattr(search, "GROWING_STEPS", 2)
    monkeypatch.setattr(search, "HEALING_STEPS", 1)
    monkeypatch.setattr(em, "FEWEST_CHAINS", 50)


def quick(n_causes=3, **params):
    defaults = {"n_rounds": 1, "max_iter": 3, "tol": 0, "random_state": 0}
    return NoisyOrNetwork(n_causes, **defaults | params)


NO_CLASSIFIER = "the check takes whatever has predict_proba for a classifier, and crashes"


@parametrize_with_checks(
    [quick(binarize=True)],
    expected_failed_checks=lambda _: {
        f"check_estimator_sparse_{kind}": NO_CLASSIFIER for kind in ("array", "matrix")
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)
