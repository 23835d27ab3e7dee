"""The mean of an outcome in each class, or the share of each of its levels, with tests.

With covariates, these are what the rows that have the outcome would show on average if they were
all in the class and kept their covariates.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pylod._support.types import Floats
from pylod._support.warnings import IdentifiabilityWarning, warn
from pylod.analysis.few_clusters import why_too_few
from pylod.analysis.sampling import interval, wald_table, wald_test
from pylod.analysis.stepwise.estimation import FirstStep
from pylod.analysis.stepwise.families import Multinomial
from pylod.analysis.stepwise.outcome_coefficients import OutcomeCoefficients
from pylod.analysis.stepwise.outcome_fit import (
    ZERO_SHARE,
    Adjustment,
    Outcome,
    OutcomeFit,
    adjustment_for,
    fit_outcome,
    read_outcome,
)
from pylod.analysis.stepwise.terms import first_levels
from pylod.data.respondents import Positions

MAX_COEFFICIENTS = 5000


class OutcomeEstimates(NamedTuple):
    """The tables of `ClassOutcomes`, and the method by which each outcome was estimated."""

    table: pd.DataFrame
    tests: pd.DataFrame
    coefficients: pd.DataFrame
    covariance: pd.DataFrame
    slope_tests: pd.DataFrame | None
    methods: dict[Hashable, str]


def outcome_estimates(
    first: FirstStep,
    outcomes: pd.DataFrame,
    covariates: pd.DataFrame,
    moderate: bool,
    reference: int,
) -> OutcomeEstimates:
    """Estimates every outcome. Both frames have a row per respondent; `covariates` may be empty."""
    weights = first.respondents.weights
    columns = [read_outcome(outcomes[[name]], weights) for name in outcomes]
    tables, tests, parts, methods, levels = [], [], [], {}, []
    for outcome in columns:
        adjustment = adjustment_for(outcome, covariates, weights)
        _warn_of_rows_left_out(first, outcome, adjustment)
        df = _degrees_of_freedom(first, outcome.name, adjustment.is_complete)
        fit = fit_outcome(first, outcome, adjustment, moderate)
        means, covariance, is_fixed = _standardised(fit)
        if np.isnan(df):
            covariance[:] = np.nan
        tables.append(_table(fit, means, covariance, is_fixed, df))
        tests += [(outcome.name, *test) for test in _tests(first.classes, means, covariance, df)]
        parts.append(OutcomeCoefficients(fit, reference, moderate, df))
        methods[outcome.name] = fit.first.method
        levels += first_levels(adjustment.covariates) if adjustment.covariates else []
        if sum(map(len, parts)) > MAX_COEFFICIENTS:
            raise ValueError(
                f"the outcomes up to {outcome.name!r} have {sum(map(len, parts)):,} coefficients, "
                f"and the limit is {MAX_COEFFICIENTS:,}: take fewer outcomes at a time"
            )
    table = pd.concat(tables, ignore_index=True)
    table["class"] = table["class"].infer_objects()
    coefficients, joint, slope_tests = _coefficients(first, parts, moderate)
    coefficients.attrs = {
        "reference": first.classes[reference],
        "reference_number": reference,
        "first_levels": list(dict.fromkeys(levels)),
    }
    class_tests = wald_table(tests, ["outcome", "classes"])
    return OutcomeEstimates(table, class_tests, coefficients, joint, slope_tests, methods)


def _warn_of_rows_left_out(first: FirstStep, outcome: Outcome, adjustment: Adjustment) -> None:
    if n_lacking := first.n_cases(~np.isnan(outcome.data[:, 0]) & ~adjustment.is_complete):
        warn(
            f"rows that lack a covariate are left out for the outcome {outcome.name!r}: "
            f"{n_lacking:,.10g}"
        )


def _degrees_of_freedom(first: FirstStep, name: Hashable, is_complete: Any) -> float:
    """The outcome's degrees of freedom, or NaN with a warning if it lies in too few clusters."""
    df = first.respondents[is_complete].degrees_of_freedom
    if df < 1:
        raise ValueError(f"the outcome {name!r} is known in too few clusters for a variance")
    if reason := why_too_few(first.respondents, is_complete, f"the outcome {name!r}", by_case=True):
        warn(reason, IdentifiabilityWarning)
        return np.nan
    return df


def _standardised(fit: OutcomeFit) -> tuple[Floats, Floats, Any]:
    """A row of means for each class, their covariance, and which are fixed at 0 or 1."""
    first, regression, solution, z = fit.first, fit.regression, fit.solution, fit.adjustment.z
    per_weight = fit.adjustment.is_complete / fit.total_weight
    means, jacobian = fit.average
    jacobian = jacobian.reshape(means.size, -1)

    def effects(rows: Positions) -> Floats:
        """A respondent moves the regression, and also the covariates that it is averaged over."""
        own = (regression.means(solution.parameters, z[rows]) - means).reshape(-1, means.size)
        return solution.effects(rows) @ jacobian.T + own * per_weight[rows, None]

    covariance = first.covariance(effects, regression.size)
    is_fixed = (abs(means - 0.5) > 0.5 - ZERO_SHARE) & isinstance(regression.family, Multinomial)
    is_open = solution.is_open(jacobian).reshape(means.shape) & ~is_fixed
    if is_open.any():
        where = first.titles_of(is_open.any(axis=1))
        text = f"the data do not determine outcome {fit.outcome.name!r} in {where}"
        if regression.lacking.any():
            where = first.titles_of(regression.lacking)
            text += f": the rows that have it may hold no case of {where}"
        warn(text, IdentifiabilityWarning)
    factors = np.where(is_open, np.nan, ~is_fixed).ravel()
    found = np.where(is_open, np.nan, np.where(is_fixed, means.round(), means))
    return found, covariance * np.outer(factors, factors), is_fixed


def _table(
    fit: OutcomeFit, means: Floats, covariance: Floats, is_fixed: Any, df: float
) -> pd.DataFrame:
    outcome = fit.outcome
    levels = ["mean"] if outcome.is_number else outcome.levels
    errors = np.sqrt(abs(covariance.diagonal())).reshape(means.shape)
    shown = np.s_[:, -len(levels) :]
    estimate = outcome.origin + outcome.unit * means[shown].T.ravel()
    stderr = outcome.unit * np.where(is_fixed, np.nan, errors)[shown].T.ravel()
    low, high = interval(estimate, stderr, df)
    keys = [(outcome.name, level, y) for level in levels for y in fit.first.classes]
    table = pd.DataFrame(keys, columns=["outcome", "level", "class"], dtype=object)
    return table.assign(estimate=estimate, stderr=stderr, low=low, high=high)


def _coefficients(
    first: FirstStep, parts: list[OutcomeCoefficients], moderate: bool
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """The table of all the outcomes' coefficients, their joint covariance, and any slope tests."""
    has_error = np.concatenate([part.has_error for part in parts])
    covariance = first.covariance(
        lambda rows: np.hstack([part.effects(rows) for part in parts]), len(has_error)
    )
    covariance[~has_error] = covariance[:, ~has_error] = np.nan
    tables, tests, start = [], [], 0
    for part in parts:
        own = slice(start, start := start + len(part))
        tables.append(part.table(covariance[own, own]))
        if moderate:
            tests += list(part.slope_tests(covariance[own, own]))
    table = pd.concat(tables, ignore_index=True)
    index = pd.MultiIndex.from_frame(table[["outcome", "level", "term", "class"]])
    slope_tests = wald_table(tests, ["outcome", "term"])
    return table, pd.DataFrame(covariance, index, index), slope_tests if moderate else None


def _tests(
    labels: Sequence[str | int], means: Floats, covariance: Floats, df: float
) -> Iterator[tuple[Any, ...]]:
    """Tests that all the classes are alike, and that each pair is."""
    n_classes, width = means.shape
    cells = np.arange(means.size).reshape(means.shape)
    pairs = [(f"{labels[a]} and {labels[b]}", [a, b]) for a, b in combinations(range(n_classes), 2)]
    for title, classes in [("all", list(range(n_classes))), *pairs]:
        used = cells[classes].ravel()
        contrasts = np.kron(np.diff(np.eye(len(classes)), axis=0), np.eye(width))
        spread = contrasts @ covariance[np.ix_(used, used)] @ contrasts.T
        yield title, *wald_test(contrasts @ means.ravel()[used], spread, df)
