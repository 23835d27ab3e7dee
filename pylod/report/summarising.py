"""`summary`: computes the numbers and tables that describe one fit."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._support.messages import Advice, Message, sentence
from pylod._support.types import Floats
from pylod._support.warnings import recording
from pylod.analysis.chain_results import chain_results
from pylod.analysis.correlations import correlation_table
from pylod.analysis.diagnostics import on_boundary
from pylod.analysis.errors import (
    ErrorMethod,
    Errors,
    StandardErrors,
    Uncertainty,
    Undetermined,
    error_table,
    labelled_errors,
    method_for,
    uncertainty_of,
    why_no_information,
)
from pylod.analysis.intervals import profile_marks, real_spreads
from pylod.analysis.linked_rows import cases_of, is_linked, narrowed_cases
from pylod.analysis.real_pairs import n_products
from pylod.analysis.share_intervals import share_bounds
from pylod.analysis.statistics import (
    count_of,
    fit_statistics,
    lod_statistics,
    model_entropy,
)
from pylod.analysis.stepwise.predictors import has_own_predictors, own_coefficients
from pylod.analysis.tables import (
    class_index,
    classification_counts,
    labelled_classification,
    profiles_of,
    residual_table,
    why_no_residuals,
)
from pylod.data.cases import Cases
from pylod.labels.base import LabelModel, fit_of
from pylod.mixture.distribution import Mixture
from pylod.mixture.fit import Fit
from pylod.report.method import method_of
from pylod.report.remarks import (
    boundary_warnings,
    fit_notes,
    fit_warnings,
    residual_warnings,
    with_notes,
)
from pylod.report.summary import Summary
from pylod.report.summary_text import MOST_RESIDUALS
from pylod.report.words import ON_WORDS, telling_words

_QUICK_INFORMATION = 2e11  # distinct rows × parameters²: some seconds of matrix products
_QUICK_PRODUCTS = 2e8  # distinct rows × products of deviations: some seconds too

# A method of `standard_errors`, and a function that computes the errors by it.
OtherErrors = tuple[ErrorMethod, Callable[[], Errors]]


class _Shown(NamedTuple):
    """The profiles that a write-up shows, and what it says about them."""

    profiles: pd.DataFrame
    spreads: dict[Hashable, float]  # of the real items
    uncertainty: Uncertainty | None
    on_errors: str  # why there is no uncertainty
    cautions: list[str]
    notes: list[str]


def summary(
    model: LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
) -> Summary:
    """The statistics, tables and warnings of a fitted SL, IL, CI, ICI or hidden Markov model.

    `X`, `sample_weight` and any `lengths` are the data that it was fitted to. Plain weights are
    counts; pass sampling weights as a `SurveyDesign`. Settings that were changed after the fit play
    no part.

    Examples
    --------
    >>> import pylod
    >>> table = pylod.datasets.load_stouffer_toby()
    >>> model = pylod.SLModel(2, random_state=0).fit(table.X, sample_weight=table.sample_weight)
    >>> pylod.summary(model, table.X, table.sample_weight).classes.share.round(2).tolist()
    [0.72, 0.28]
    """
    return summarise(fit_of(model), X, sample_weight, lengths=lengths)


def summarise(
    fit: Fit,
    X: Any,
    sample_weight: Any,
    given: OtherErrors | None = None,
    n_unanswered: float = 0,
    reference: int = 0,
    lengths: ArrayLike | None = None,
) -> Summary:
    """Does the work of `summary`. `given` takes the place of the usual standard errors.

    `n_unanswered` are the cases without an answer that a reader dropped or, in a design, gave the
    weight 0. The coefficients of the model's own covariates are against the class `reference`.
    """
    with recording() as said:
        cases = cases_of(fit, X, sample_weight, lengths, takes_bag=True, counts_cases=True)
        errors = given[1]() if given else None
    method = method_for(fit, given[0] if given else "auto", cases)
    mixture, schema = fit.mixture, fit.schema
    counts = classification_counts(mixture, cases)
    boundary = on_boundary(fit, cases)
    shown = _words(fit, cases) if schema.roles.is_bag else _items(fit, cases, boundary, method)
    errors = errors or _errors(fit, cases, shown)
    # Covariances are shown apart from the profiles, as correlations.
    profile_errors = errors.profiles[errors.profiles.index.isin(shown.profiles.index)]
    on_errors = f"Standard errors are by the method {method!r}" if given else shown.on_errors
    df = cases.error_df
    residuals, on_residuals = _residuals(mixture, cases)
    chain = chain_results(fit, cases, errors, df) if is_linked(fit) else None
    statistics = {
        "n_cases": float(cases.weights.sum()),
        **({"n_steps": cases.steps.total} if chain else {}),
        "n_complete": count_of(cases, narrowed_cases(cases, schema).is_complete),
        **fit_statistics(fit, cases),
        **lod_statistics(fit, cases),
        "model_entropy": model_entropy(mixture),
        "n_boundary": int(boundary.sum()),
    }
    total = cases.weighting.total + n_unanswered
    n_weightless = 0
    if sample_weight is not None and chain is None:  # A chain's weights may be by step.
        n_weightless = len(np.asarray(sample_weight)) - cases.weighting.n_rows
        n_weightless -= int(n_unanswered) if cases.design else 0
    has_errors = bool(given) or not shown.on_errors
    of_shares = np.full(len(counts), np.nan) if chain else errors.shares.to_numpy()
    ends = share_bounds(fit, cases, of_shares, shown.uncertainty, df)
    result = Summary(
        statistics,
        _classes(fit, of_shares, ends, counts),
        shown.profiles,
        profile_errors,
        labelled_classification(fit, counts),
        residuals,
        [
            *fit_warnings(fit, cases, statistics),
            *shown.cautions,
            *map(sentence, chain.warnings if chain else ()),
            *residual_warnings(fit, residuals),
        ],
        [],
        _coefficients(fit, cases, boundary, reference),
        method_of(fit, cases, total, n_weightless, method if has_errors else None),
        profile_marks(fit, shown.profiles, shown.spreads, profile_errors, shown.uncertainty, df),
        df,
        correlation_table(fit, shown.uncertainty, df),
        chain,
    )
    notes = [on_errors, *on_residuals, *fit_notes(fit, cases, statistics), *shown.notes]
    return with_notes(result, filter(None, [*said, *schema.notes.remarks, *notes]))


def _items(fit: Fit, cases: Cases, boundary: NDArray[np.bool_], method: str) -> _Shown:
    spreads = real_spreads(fit)
    if method == "bootstrap":  # It holds no probability fixed, and gives no covariance.
        return _Shown(profiles_of(fit), spreads, None, "", [], [])
    uncertainty, on_errors = _uncertainty(fit, cases, boundary, method)
    cautions = boundary_warnings(fit, boundary)
    return _Shown(profiles_of(fit), spreads, uncertainty, on_errors, cautions, [])


def _words(fit: Fit, cases: Cases) -> _Shown:
    on_errors = "Standard errors are left out: multinomial items have none"
    return _Shown(*telling_words(fit, cases), None, on_errors, [], [ON_WORDS])


def _uncertainty(
    fit: Fit, cases: Cases, held: NDArray[np.bool_], method: str
) -> tuple[Uncertainty | None, str]:
    """The covariance of the estimates, or else None and the reason."""
    if reason := why_no_information(fit):
        advice = Advice("bootstrap_errors", "use standard_errors with method='bootstrap'")
        reason = Message(f"{reason}; ", advice)
    elif len(cases.codes) * fit.structure.n_parameters**2 > _QUICK_INFORMATION:
        reason = Message("they would take long; ", Advice("slow_errors", "use standard_errors"))
    else:
        try:
            return uncertainty_of(fit, cases, held, method), ""
        except Undetermined as error:
            reason = fit.recipe.noun.worded(str(error))
    return None, Message("Standard errors are left out: ", reason)


def _errors(fit: Fit, cases: Cases, shown: _Shown) -> Errors:
    if fit.schema.roles.is_bag:
        return StandardErrors(pd.Series(np.nan, class_index(fit)), shown.profiles * np.nan)
    if shown.uncertainty is None:
        return labelled_errors(fit, fit.parameters * np.nan)
    return labelled_errors(fit, error_table(fit, cases, shown.uncertainty))


def _coefficients(
    fit: Fit, cases: Cases, held: NDArray[np.bool_], reference: int
) -> pd.DataFrame | None:
    """The table of `class_predictors`, with its sandwich errors where there are any."""
    if not has_own_predictors(fit) or fit.structure.n_classes == 1:
        return None
    sandwich, _ = _uncertainty(fit, cases, held, "sandwich")
    covariance = sandwich.covariance if sandwich else None
    found = own_coefficients(fit, cases, covariance, reference)
    return fit.schema.notes.about(found.covariates.names).attach(found.table())


def _residuals(mixture: Mixture, cases: Cases) -> tuple[pd.DataFrame, list[str]]:
    """Bivariate residuals, and notes on what they leave out."""
    structure, schema = mixture.structure, mixture.structure.schema
    reason = "multinomial items have none" if schema.roles.is_bag else why_no_residuals(schema)
    if not reason and structure.items == structure.groups[:1]:
        reason = "the model joins every pair of items"
    if reason:
        table = pd.DataFrame(columns=["item_1", "item_2", "n", "chi2", "df", "residual"])
        return table, [f"Residuals are left out: {reason}"]
    is_quick = len(cases) * n_products(schema) <= _QUICK_PRODUCTS
    table, notes = residual_table(mixture, cases, with_reals=is_quick), []
    if not is_quick:
        notes.append(
            "Residuals of continuous and count items are left out: they would take long. "
            "In Python, bivariate_residuals computes them"
        )
    if len(table) > MOST_RESIDUALS:
        notes.append(f"Files and JSON hold the {MOST_RESIDUALS:,} largest residuals")
    return table, notes


def _classes(fit: Fit, errors: Floats, ends: Floats, counts: Floats) -> pd.DataFrame:
    sizes, assigned = fit.structure.latent_shape, counts.sum(axis=0)
    states = np.unravel_index(np.arange(len(counts)), sizes) if len(sizes) > 1 else ()
    columns = {
        **{f"latent{j}": state for j, state in enumerate(states)},
        "share": fit.mixture.prior,
        "stderr": errors,
        "low": ends[0],
        "high": ends[1],
        "assigned": assigned / assigned.sum(),
        "mean_posterior": counts.diagonal() / np.where(assigned > 0, assigned, np.nan),
    }
    return pd.DataFrame(columns, class_index(fit))
