"""A scorer for searches over belief nets that are too large for an exact score."""

from typing import Any

from numpy.typing import ArrayLike

from pylod.belief.inference.score_warnings import accepting_estimates


def likelihood_scorer(
    estimator: Any, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """The mean log-likelihood of X, for ``scoring=`` in scikit-learn's searches.

    It is the `score` of the estimator, which may be a pipeline that ends in a model. Choosing this
    scorer accepts estimates, so a large model does not warn that its score is one.
    """
    with accepting_estimates():
        return float(estimator.score(X, sample_weight=sample_weight))
