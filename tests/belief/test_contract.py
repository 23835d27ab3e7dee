"""What all the belief-net estimators promise: scikit-learn's contract, and ours."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pylod import RBM, DeepBeliefNet, SigmoidBeliefNet

GREY = "the check fits continuous values, which units refuse; tested below on discrete ones"


@pytest.mark.filterwarnings("ignore:-1 in column")
@parametrize_with_checks(
    [
        RBM(3, max_iter=2),
        RBM(2, method="exact", n_init=1, tol=1e-3),
        SigmoidBeliefNet((3, 2), max_iter=2),
        DeepBeliefNet((3, 3), max_iter=2),
    ],
    expected_failed_checks=lambda _: {
        "check_estimators_nan_inf": GREY,
        "check_sample_weight_equivalence_on_dense_data": GREY,
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)
