"""The multinomial logit of the class on covariates: a model's own, or a later step's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pylod._support.messages import Message
from pylod._support.types import Floats
from pylod._support.warnings import IdentifiabilityWarning, warn
from pylod.analysis.few_clusters import Support, support_of
from pylod.analysis.sampling import interval, two_sided_p, wald_table, wald_test
from pylod.analysis.stepwise.estimation import FirstStep, by
from pylod.analysis.stepwise.relations import Logit
from pylod.analysis.stepwise.terms import (
    culprits,
    first_levels,
    orthonormal,
    readable_units,
    separating,
    tested_together,
)
from pylod.data.cases import Cases
from pylod.data.covariates import Covariates
from pylod.mixture.fit import Fit
from pylod.mixture.terms.logit import LogitPrior


@dataclass(frozen=True)
class Coefficients:
    """Logits in the user's units, with a row per class but the `reference`, and a column per term.

    The covariance is NaN for a coefficient that has no standard error.
    """

    covariates: Covariates
    classes: Sequence[str | int]
    reference: int
    values: Floats
    covariance: Floats
    support: Support

    @property
    def df(self) -> Floats:
        """The degrees of freedom of each coefficient's variance."""
        return np.tile(self.support.df, len(self.values))

    def table(self) -> pd.DataFrame:
        terms, n_others = ["intercept", *self.covariates.terms], len(self.values)
        values, errors = self.values.ravel(), np.sqrt(abs(self.covariance.diagonal()))
        errors[np.isnan(self.df)] = np.nan
        with np.errstate(over="ignore"):
            odds_ratio, low, high = np.exp([values, *interval(values, errors, self.df)])
        columns = {
            "class": pd.Index(self.classes).delete(self.reference).repeat(len(terms)),
            "term": terms * n_others,
            "coefficient": values,
            "stderr": errors,
            "odds_ratio": odds_ratio,
            "low": low,
            "high": high,
            "p_value": two_sided_p(values, errors, self.df),
            "unit": np.tile(readable_units(self.covariates), n_others),
        }
        table = pd.DataFrame(columns)
        table.attrs = {
            "reference": self.classes[self.reference],
            "reference_number": self.reference,
            "first_levels": first_levels(self.covariates),
        }
        return table

    def labelled_covariance(self) -> pd.DataFrame:
        """The covariance of the rows of `table`, by class and term."""
        index = pd.MultiIndex.from_frame(self.table()[["class", "term"]])
        has_error = ~np.isnan(self.df)
        values = np.where(np.outer(has_error, has_error), self.covariance, np.nan)
        return pd.DataFrame(values, index, index)

    def tests(self) -> pd.DataFrame:
        """Tests each term in all the classes, and all the levels of a covariate together."""
        cells, rows = np.arange(self.values.size).reshape(self.values.shape)[:, 1:], []
        for title, columns in tested_together(self.covariates):
            at = cells[:, columns].ravel()
            spread = self.covariance[np.ix_(at, at)]
            rows.append((title, *wald_test(self.values.ravel()[at], spread, self.df[at].min())))
        return wald_table(rows, ["term"])


def has_own_predictors(fit: Fit) -> bool:
    """Whether each row's class depends on the model's own covariates, by one logit."""
    return isinstance(fit.structure.linkage.prior, LogitPrior)


def own_coefficients(
    fit: Fit, cases: Cases, covariance: Floats | None, reference: int
) -> Coefficients:
    """The coefficients of the model's own covariates.

    `covariance` is of all the fit's coordinates, of which the prior's come first.
    """
    prior, n_classes = fit.structure.linkage.prior, fit.structure.n_classes
    assert isinstance(prior, LogitPrior)
    block = fit.parameters[fit.structure.linkage.rows]
    jacobian = _against(reference, n_classes, prior.to_user_units)
    values = (jacobian @ block[1:].T.ravel()).reshape(n_classes - 1, -1)
    size = values.size
    jacobian = jacobian[:, -size:]  # the coordinates are against the first class
    spread = np.full((size, size), np.nan)
    is_open = prior.is_open(block, cases, jacobian)
    # A separation that no open axis explains could make any sandwich falsely small.
    is_explained = is_open.reshape(values.shape)[:, 1 + prior.separating(block)].any(axis=0).all()
    if covariance is not None and is_explained:
        spread = jacobian @ covariance[:size, :size] @ jacobian.T
        spread[is_open] = spread[:, is_open] = np.nan
    support = own_support(fit, cases)
    return Coefficients(prior.covariates, fit.class_labels, reference, values, spread, support)


def own_support(fit: Fit, cases: Cases) -> Support:
    """How many of a design's clusters are behind each of the model's own covariates."""
    covariates = fit.schema.covariates
    assert covariates is not None
    if cases.design is None:
        return Support(np.full(1 + len(covariates.terms), np.inf), [])
    matrix = cases.values[cases.case_of_row, -len(covariates.terms) :]
    return support_of(covariates, matrix, cases.design)


def stepwise_coefficients(first: FirstStep, frame: pd.DataFrame, reference: int) -> Coefficients:
    """Regresses the class on the covariates in `frame`, which has a row for each respondent."""
    weights = first.respondents.weights
    covariates = Covariates.learn(frame, weights)
    matrix = covariates.matrix(frame)
    is_used = ~np.isnan(matrix[:, 0])
    if n_lacking := first.n_cases(~is_used):
        warn(f"rows that lack a covariate are left out of the regression: {n_lacking:,.10g}")
    data, to_user_units = orthonormal(covariates, matrix, weights * is_used)
    solution = first.solve(Logit(), data, is_used)
    jacobian = _against(reference, first.n_classes, to_user_units)
    values = (jacobian @ solution.parameters.ravel()).reshape(first.n_classes - 1, -1)
    covariance = jacobian @ first.covariance(solution.effects, jacobian.shape[1]) @ jacobian.T
    is_open = solution.is_open(jacobian)
    is_suspect = is_open.reshape(values.shape)[:, 1:] | (not solution.is_root)
    named = culprits(covariates, separating(covariates, values[:, 1:], is_suspect))
    if not solution.is_root and first.method == "two-step":
        raise ValueError(
            f"there are no odds ratios, because a class is all but ruled out by {named} "
            "(separation): merge levels, or leave the covariate out"
        )
    if not solution.is_root:
        raise ValueError(
            Message(
                by(first.method),
                f" has no solution: given {named}, a class has next to no "
                "rows, or rows that weigh less than nothing (separation). Use ",
                by("two-step"),
            )
        )
    if is_open.any():
        warn(
            f"some coefficients have no finite estimate, because a class is all but ruled out by "
            f"{named} (separation): merge levels, or leave the covariate out",
            IdentifiabilityWarning,
        )
    values[is_open.reshape(values.shape)] = covariance[is_open] = covariance[:, is_open] = np.nan
    support = support_of(covariates, matrix[is_used], first.respondents[is_used])
    return Coefficients(covariates, first.classes, reference, values, covariance, support)


def _against(reference: int, n_classes: int, to_user_units: Floats) -> Floats:
    """The matrix that turns every class's coefficients into differences from the reference's."""
    classes = np.eye(n_classes)
    return np.kron(np.delete(classes, reference, axis=0) - classes[reference], to_user_units)
