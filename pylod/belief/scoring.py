"""A scorer that compares belief nets of any size."""

import copy
from typing import Any

from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from pylod.belief.base.layered_model import LayeredModel
from pylod.belief.noisy_or.model import NoisyOrNetwork
from pylod.belief.rbm import RBM

_ANNEALING: dict[str, Any] = {"n_steps": 5000, "random_state": 0}


def likelihood_scorer(
    estimator: Any, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """The mean log-likelihood of X, for ``scoring=`` in scikit-learn's searches.

    It is `score` wherever that is exact. A larger RBM gets an estimate of log Z, and a larger
    layered net uses `estimate_score`, both with 5,000 steps. A noisy-OR network uses its own
    `estimate_score`. The seed is fixed, and the estimator, which may be a pipeline that ends in a
    model, is not changed.
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    if isinstance(estimator, RBM) and not estimator._distribution.is_enumerable:
        estimator = copy.copy(estimator)
        estimator.estimate_log_partition(**_ANNEALING)
    elif isinstance(estimator, LayeredModel) and not estimator._has_exact_score:
        return estimator.estimate_score(X, sample_weight, n_samples=200, **_ANNEALING).value
    elif isinstance(estimator, NoisyOrNetwork):
        return estimator.estimate_score(X, sample_weight, random_state=0).value
    return float(estimator.score(X, sample_weight=sample_weight))
