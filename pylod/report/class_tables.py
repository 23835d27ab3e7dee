"""Who is in each class, and what follows from it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from pylod._support.blas import single_blas_thread
from pylod._support.checks import check_choice, check_count, warn
from pylod.analysis.influence import (
    columns_beside,
    influence_or_warning,
    refuse_items,
    require_likelihood,
    tracked,
)
from pylod.analysis.sampling import warn_of_few_clusters, warn_of_sampling_weights
from pylod.analysis.stepwise.estimation import METHODS, FirstStep
from pylod.analysis.stepwise.outcomes import outcome_tables
from pylod.analysis.stepwise.predictors import (
    own_coefficients,
    own_covariates,
    stepwise_coefficients,
)
from pylod.data.cases import Cases
from pylod.labels.base import LabelModel, fit_of
from pylod.mixture.doubts import doubts
from pylod.mixture.fit import Fit
from pylod.report.class_text import outcomes_text, predictors_text


@dataclass(frozen=True, eq=False, repr=False)
class ClassPredictors:
    """The result of `class_predictors`. Print it, or take its parts.

    Attributes
    ----------
    table : data frame
        By `class` and `term`: the `coefficient` in the log-odds against the reference class, its
        `stderr`, the `odds_ratio` with its 95% interval from `low` to `high`, and a `p_value`.
    tests : data frame
        A Wald test of each `term`, and of a covariate's levels together: `statistic`, `df` and
        `p_value`.
    method : str
        "one-step" for a model's own covariates.
    reference : int
    """

    table: pd.DataFrame
    tests: pd.DataFrame
    method: str
    reference: int

    def __repr__(self) -> str:
        return predictors_text(self.table, self.tests, self.method, self.reference)


@dataclass(frozen=True, eq=False, repr=False)
class ClassOutcomes:
    """The result of `class_outcomes`. Print it, or take its parts.

    Attributes
    ----------
    table : data frame
        By `outcome`, `level` and `class`: the `estimate`, its `stderr`, and a 95% interval from
        `low` to `high`. An outcome that is a number has the one level "mean".
    tests : data frame
        For each `outcome`, Wald tests that `classes` do not differ, "all" and each pair:
        `statistic`, `df` and `p_value`. They are not adjusted for their number.
    method : str
    """

    table: pd.DataFrame
    tests: pd.DataFrame
    method: str

    def __repr__(self) -> str:
        return outcomes_text(self.table, self.tests, self.method)


def class_predictors(
    model: LabelModel,
    X: Any,
    covariates: Any = None,
    sample_weight: ArrayLike | None = None,
    *,
    method: str = "two-step",
    reference: int = 0,
) -> ClassPredictors:
    """Regress the class on covariates, without the bias of a regression on `predict`.

    The classes stay as they are. Standard errors are sandwiches, and include the uncertainty
    of the model.

    Parameters
    ----------
    model : fitted SL or IL model
    X, sample_weight
        The data that it was fitted to. `sample_weight` may be a `SurveyDesign`.
    covariates : data frame, series or array, optional
        With the rows of X. Numbers enter as they are, and anything else as indicators against
        its first level. Rows with a gap are left out. None reports the model's own covariates.
    method : {"two-step", "ml", "bch"}
        "two-step" holds p(x|class) fixed. The other two assign each row to its most probable
        class, and correct for the errors in that.
    reference : int
        The class that the odds are against.
    """
    check_choice("method", method, METHODS)
    fit, cases = _first_fit(model, X, sample_weight, "class_predictors")
    reference = check_count("reference", reference, 0, fit.structure.n_classes - 1)
    if covariates is None and not fit.schema.covariates:
        raise ValueError("the model has no covariates of its own: pass some")
    assert cases.respondents is not None
    with single_blas_thread():
        if covariates is None:
            influence, method = influence_or_warning(fit, cases), "one-step"
            covariance = influence.covariance() if influence else None
            found = own_coefficients(fit, cases, covariance, reference)
            frame = own_covariates(fit, cases)
        else:
            frame = columns_beside(X, covariates, "covariates")
            refuse_items(fit, X, frame, "covariates")
            frame = frame.iloc[cases.respondents.rows]
            found = stepwise_coefficients(FirstStep(fit, cases, method), frame, reference)
        warn_of_few_clusters(cases.respondents, frame)
        return ClassPredictors(found.table(), found.tests(), method, reference)


def class_outcomes(
    model: LabelModel,
    X: Any,
    outcomes: Any,
    sample_weight: ArrayLike | None = None,
    *,
    method: str = "bch",
) -> ClassOutcomes:
    """Describe each class by other variables, without the bias of a table by `predict`.

    Each outcome is taken by itself, in the rows that have it. Standard errors are as in
    `class_predictors`.

    Parameters
    ----------
    model, X, sample_weight
        As for `class_predictors`.
    outcomes : data frame, series or array
        With the rows of X. A number gets its mean in each class. Text, a categorical or a
        Boolean gets the share of each level.
    method : {"bch", "ml", "two-step"}
        "bch" assumes no distribution, but its shares can stray past 0 and 1. The other two take
        a number to be normal in each class, and are biased if it is not.
    """
    check_choice("method", method, METHODS)
    fit, cases = _first_fit(model, X, sample_weight, "class_outcomes")
    assert cases.respondents is not None
    frame = columns_beside(X, outcomes, "outcomes")
    refuse_items(fit, X, frame, "outcomes")
    frame = frame.iloc[cases.respondents.rows]
    with single_blas_thread():
        return ClassOutcomes(*outcome_tables(FirstStep(fit, cases, method), frame), method)


def _first_fit(
    model: LabelModel, X: Any, sample_weight: ArrayLike | None, purpose: str
) -> tuple[Fit, Cases]:
    fit = fit_of(model)
    if fit.structure.n_classes < 2:
        raise ValueError(f"{purpose} needs a model with two classes or more")
    require_likelihood(fit, purpose)
    cases = fit.cases(X, tracked(X, sample_weight))
    warn_of_sampling_weights(cases)
    for doubt in doubts(fit, cases):
        warn(doubt, ConvergenceWarning)
    return fit, cases
