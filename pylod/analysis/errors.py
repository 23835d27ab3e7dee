"""Standard errors of the class shares and profiles."""

from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import linear_sum_assignment

from pylod._support.blas import single_blas_thread
from pylod._support.checks import check_choice, check_count
from pylod._support.jobs import map_tasks, task_seeds, threads_per_task
from pylod._support.messages import Advice, Message
from pylod._support.types import Floats, Seed
from pylod._support.warnings import IdentifiabilityWarning, warn
from pylod.analysis.diagnostics import on_boundary, why_unidentified
from pylod.analysis.fitting import count_cases
from pylod.analysis.linked_rows import cases_of, is_linked, why_few_series
from pylod.analysis.tables import class_index, labelled_profiles
from pylod.analysis.transitions import (
    ChainErrors,
    chain_errors,
    errors_html,
    with_design_errors_of_means,
)
from pylod.data.cases import Cases
from pylod.data.design import refuse_design
from pylod.labels.base import LabelModel, fit_of
from pylod.mixture.design_effect import per_respondent
from pylod.mixture.doubts import shortage
from pylod.mixture.fit import Fit
from pylod.mixture.information import MAX_INFORMATION_SIDE, Information
from pylod.mixture.smoothing import pseudo_counts
from pylod.mixture.starts import MAX_START_VALUES

ErrorMethod: TypeAlias = Literal["auto", "observed", "opg", "sandwich", "bootstrap"]
METHODS = get_args(ErrorMethod)
_CLOSE = 1e-6  # in mean log-likelihood
_MOST_LOST = 0.025  # of the bootstrap's replicates: one tail of a 95% interval
_MAX_VARIANCE = 1e8  # beyond it, all that is left of the information may be rounding


class StandardErrors(NamedTuple):
    """The result of `standard_errors`."""

    shares: pd.Series
    """The standard errors of `model.prior_`, by class."""
    profiles: pd.DataFrame
    """The standard errors of the profiles, laid out like `profile_table`."""

    def _repr_html_(self) -> str:
        return errors_html([self.shares.to_frame("share").T, self.profiles])


Errors: TypeAlias = StandardErrors | ChainErrors


class Undetermined(Exception):
    """The data give the fit no standard errors. The message says why."""


def standard_errors(
    model: LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    method: ErrorMethod = "auto",
    n_replicates: int = 200,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> StandardErrors | ChainErrors:
    """Standard errors of a fitted model's class shares and profiles.

    A `HiddenMarkovModel` gets `ChainErrors`, which add its transitions and coefficients. Its
    independent cases are the sequences. Fewer than 50 long series allow "observed" alone.

    If the data do not determine the parameters, or the model is not at the maximum of their
    likelihood, all are NaN, and an `IdentifiabilityWarning` gives the reason.

    Parameters
    ----------
    model : fitted SL, IL, CI, ICI or hidden Markov model
    X, sample_weight, lengths
        The data that the model was fitted to. Plain weights are counts. Under a `SurveyDesign`,
        "auto", "observed" and "sandwich" all give its sandwich, and the bootstrap resamples
        clusters.
    method : {"auto", "observed", "opg", "sandwich", "bootstrap"}
        "auto" is "sandwich" if any item is continuous or a count, and otherwise "observed".
        "observed" inverts the observed information, and "opg" the outer product of the scores,
        as poLCA does. "sandwich" combines the two, as Mplus's MLR does, and stays right when the
        model is only roughly true. These three hold estimates of 0 or 1 fixed and give them NaN,
        and need a maximum of the likelihood, which CI and ICI do not seek. "bootstrap" resamples
        the cases, refits from the estimate, and matches each replicate's classes to the model's.
    n_replicates, random_state, n_jobs, verbose
        For the bootstrap: its size, its seed, joblib's workers, and whether to show progress.
        The result does not depend on `n_jobs` or on the back end.

    Examples
    --------
    >>> import pylod
    >>> data = pylod.datasets.load_stouffer_toby()
    >>> X, counts = data.X, data.sample_weight
    >>> model = pylod.SLModel(2, random_state=0).fit(X, sample_weight=counts)
    >>> print(pylod.standard_errors(model, X, counts).shares.to_numpy().round(3))
    [0.058 0.058]
    """
    check_choice("method", method, METHODS)
    if method == "opg":
        refuse_design(sample_weight, "method='opg' takes the rows to be independent")
    fit = fit_of(model)
    cases = cases_of(fit, X, sample_weight, lengths, counts_cases=True)
    method = method_for(fit, method, cases)
    if method != "bootstrap" and (reason := why_no_information(fit)):
        raise ValueError(
            Message(f"{reason}: ", Advice("bootstrap_errors", "use method='bootstrap'"))
        )
    try:
        if method == "bootstrap":
            table = _bootstrap(fit, cases, n_replicates, random_state, n_jobs, verbose)
        else:
            uncertainty = uncertainty_of(fit, cases, on_boundary(fit, cases), method)
            table = error_table(fit, cases, uncertainty)
    except Undetermined as error:
        reason = fit.recipe.noun.worded(str(error))
        warn(f"there are no standard errors: {reason}", IdentifiabilityWarning)
        table = np.full(fit.parameters.shape, np.nan)
    return labelled_errors(fit, table, with_covariances=True)


def method_for(fit: Fit, method: ErrorMethod = "auto", cases: Cases | None = None) -> ErrorMethod:
    """The method that "auto" stands for. Any other is returned as it is.

    Real items are seldom quite normal or Poisson within a class, and only a sandwich allows for
    that. A categorical item's distribution has no shape to get wrong.
    """
    why_few = None if cases is None else why_few_series(cases)
    if why_few and method not in ("auto", "observed"):
        raise ValueError(f"the method {method!r} {why_few}: use 'observed'")
    if method != "auto":
        return method
    return "sandwich" if fit.schema.real_titles and not why_few else "observed"


def labelled_errors(
    fit: Fit, table: Floats, with_covariances: bool = False
) -> StandardErrors | ChainErrors:
    profiles = labelled_profiles(fit, table, with_covariances)
    if is_linked(fit):
        return chain_errors(fit, table, profiles)
    return StandardErrors(pd.Series(table[0], class_index(fit), name="stderr"), profiles)


def why_no_information(fit: Fit) -> str | None:
    if fit.recipe.product_posterior:
        return f"wake-sleep, which fits {fit.recipe.name}, does not maximise the likelihood"
    if fit.recipe.lod_weight > 0:
        return "a fit with lod_weight does not maximise the likelihood"
    if (n_parameters := fit.structure.n_parameters) > MAX_INFORMATION_SIDE:
        return (
            f"the model has {n_parameters:,} parameters, and the limit for an information "
            f"matrix is {MAX_INFORMATION_SIDE:,}"
        )
    return None


class Uncertainty(NamedTuple):
    """The covariance of a fit's estimates, in the coordinates of `information`.

    `inverse` is the inverse of the information, which is the covariance unless that is a sandwich.
    """

    information: Information
    covariance: Floats
    inverse: Floats


@single_blas_thread()
def uncertainty_of(fit: Fit, cases: Cases, held: NDArray[np.bool_], method: str) -> Uncertainty:
    """The covariance of the estimates, with the `held` ones as known. A design gets a sandwich."""
    information = Information(fit.mixture, held)
    inverse, outer = inverse_information(fit, cases, information, method == "opg")
    if cases.design is not None:
        scores = per_respondent(cases, information.scores)
        outer = cases.design.covariance(scores, fit.parameters.size)
    is_sandwich = method == "sandwich" or cases.design
    return Uncertainty(information, inverse @ outer @ inverse if is_sandwich else inverse, inverse)


@single_blas_thread()
def error_table(fit: Fit, cases: Cases, uncertainty: Uncertainty) -> Floats:
    """The standard errors, shaped like the parameters. One that is fixed at 0 or 1 gets NaN."""
    information, covariance, inverse = uncertainty
    table = information.standard_errors(covariance, cases)
    if fit.structure.linkage.n_priors > 1 and cases.design and fit.structure.n_classes > 1:
        if is_linked(fit):
            return with_design_errors_of_means(table, fit, cases, information, inverse)
        table[0] = _errors_of_mean_priors(fit, cases, information, inverse)
    return table


def _errors_of_mean_priors(
    fit: Fit, cases: Cases, information: Information, inverse: Floats
) -> Floats:
    """The errors of shares that are means of p(y|z), where a design drew the z and the answers."""
    assert cases.design is not None
    mixture, of_prior = fit.mixture, information.spans[0]
    slopes = np.zeros((len(mixture.prior), of_prior.stop))
    for part in cases.in_blocks(fit.parameters.size):
        weights = mixture.class_priors(part).T * part.weights
        for y, (_, _, scores) in enumerate(information.by_class(part)):
            slopes[y] += weights[y] @ scores[:, of_prior]
    carried = inverse[:, of_prior] @ slopes.T

    def effects(part: Cases) -> Floats:
        return mixture.class_priors(part) - mixture.prior + information.scores(part) @ carried

    variances = cases.design.variances(per_respondent(cases, effects), fit.parameters.size)
    return np.sqrt(variances) / cases.total


def inverse_information(
    fit: Fit, cases: Cases, information: Information, by_outer_product: bool = False
) -> tuple[Floats, Floats]:
    """The inverse information and the outer product of the scores, with weights as counts."""
    _require_determined(fit, cases)
    if information.size == 0:
        raise Undetermined("no parameter is free to vary")
    added = pseudo_counts(fit.recipe, fit.structure, cases) * cases.total
    complete = information.complete(cases, added)
    if not (complete.diagonal() > 0).all():
        raise Undetermined("a class has no cases, or none that answered some item")
    scales = np.outer(*[np.sqrt(complete.diagonal())] * 2)
    outer = information.outer_product(cases)
    # Louis's identity: not knowing the classes costs the posterior variance of s(x, y).
    inner = outer if by_outer_product else complete - information.second_moment(cases) + outer
    inverse = _inverse(inner / scales) / scales
    _require_maximum(fit, cases)
    return inverse, outer


def _require_maximum(fit: Fit, cases: Cases) -> None:
    """Raises `Undetermined` unless the fit is at the maximum of these cases' likelihood.

    The usual cause is weights that were given to an analysis but not to the fit. A fit that
    converged on these very cases passes. Any other must lie within a standard error of where
    further steps lead.
    """
    if fit.converged and fit.recipe.tol <= _CLOSE:
        mean = cases.mean(fit.mixture.log_likelihood(cases))
        if abs(mean - fit.log_likelihood) <= _CLOSE:
            return
    further = fit.refit(cases, tol=1e-10, max_iter=200).starts
    assert further is not None
    if not 2 * cases.total * (further.objective[0] - further.traces[0][0]) <= 1:
        raise Undetermined(
            "the model is not at the maximum of the likelihood of these rows. Fit it to the same "
            "X and sample_weight, to convergence"
        )


def _inverse(information: Floats) -> Floats:
    """Inverts an `information` that is in units of what known classes would give."""
    with suppress(LinAlgError):
        root = solve_triangular(cholesky(information), np.eye(len(information)))
        if ((root**2).sum(axis=1) < _MAX_VARIANCE).all():
            return root @ root.T
    raise Undetermined(
        "the information matrix is singular or indefinite, as it is when there are too many "
        "classes for the data, or when the model was not fitted to them"
    )


def _bootstrap(
    fit: Fit, cases: Cases, n_replicates: int, random_state: Seed, n_jobs: int | None, verbose: bool
) -> Floats:
    most = MAX_START_VALUES // fit.parameters.size
    seeds = task_seeds(random_state, check_count("n_replicates", n_replicates, 2, most))
    n_cases = count_cases(cases, "the bootstrap", 2, 2**62)
    _require_determined(fit, cases)
    n_threads = threads_per_task(fit.recipe.n_threads, n_jobs)
    refit = partial(_refit_resample, fit.without_starts(), cases, n_cases, n_threads)
    replicates = map_tasks(refit, seeds, n_jobs=n_jobs, verbose=verbose, unit="replicate")
    sound = [replicate for replicate in replicates if replicate is not None]
    # Those that are lost are the most extreme, so without them the errors are too small.
    if (n_lost := len(seeds) - len(sound)) > _MOST_LOST * len(seeds):
        raise Undetermined(
            f"{n_lost:,} of {len(seeds):,} replicates have no sound fit, because a class or the "
            "sample rests on few cases"
        )
    if n_lost:
        warn(f"{n_lost:,} of {len(seeds):,} replicates have no sound fit, and are left out")
    return np.std(sound, axis=0, ddof=1)


def _refit_resample(
    fit: Fit, cases: Cases, n_cases: int, n_threads: int, seed: int
) -> Floats | None:
    rng = np.random.default_rng(seed)
    if cases.design is None:
        chances = cases.weights / cases.weights.sum()
        resample = cases.reweighted(rng.multinomial(n_cases, chances).astype(np.float64))
    else:
        resample = cases.reweighted(cases.totals(cases.design.resampled(rng)))
    if not len(resample):  # no cluster of a small subpopulation was drawn
        return None
    again = fit.refit(resample, nudge=0.01, random_state=rng, n_threads=n_threads)
    if again.collapse:
        return None
    _, order = linear_sum_assignment(fit.mixture.distances_to(again.mixture))
    linkage = fit.structure.linkage
    matched = (
        linkage.relabelled(again.parameters, order) if linkage.is_symmetric else again.parameters
    )
    return fit.structure.in_user_units(matched)


def _require_determined(fit: Fit, cases: Cases) -> None:
    if reason := why_unidentified(fit.structure):
        raise Undetermined(f"the model is not identified ({reason})")
    if reason := fit.collapse or shortage(fit, cases):
        raise Undetermined(reason)
