"""Standard errors of the class shares and profiles."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pylod._support.blas import single_blas_thread
from pylod._support.checks import check_choice, check_count, warn
from pylod._support.jobs import map_tasks, task_seeds
from pylod._support.types import Floats, Seed
from pylod._support.warnings import IdentifiabilityWarning
from pylod.analysis.diagnostics import on_boundary, why_unidentified
from pylod.analysis.fitting import count_cases, fit_copy, fitted_cases, start_at, task_threads
from pylod.analysis.information import MAX_INFORMATION_SIDE, LogOdds
from pylod.analysis.statistics import model_kind
from pylod.analysis.tables import class_index, labelled_profiles
from pylod.data.cases import Cases
from pylod.data.levels import Levels
from pylod.labels.base import LabelModel
from pylod.mixture.starts import MAX_START_VALUES

_MAX_VARIANCE = 1e8  # beyond it, all that is left of the information may be rounding


class StandardErrors(NamedTuple):
    """The result of `standard_errors`."""

    shares: pd.Series
    """Of `model.prior_`, by class."""
    profiles: pd.DataFrame
    """Laid out like `profile_table`."""


class Undetermined(Exception):
    """The data leave some parameter open, so that it has no standard error."""


def standard_errors(
    model: LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    method: str = "observed",
    n_replicates: int = 200,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> StandardErrors:
    """Standard errors of a fitted model's class shares and answer probabilities.

    If the data do not determine the parameters, all are NaN, with an `IdentifiabilityWarning`.

    Parameters
    ----------
    model : fitted SL, IL, CI or ICI model
    X, sample_weight
        The data that it was fitted to. Weights count as frequencies.
    method : {"observed", "opg", "bootstrap"}
        "observed" inverts the observed information, and "opg" the outer product of the scores,
        as poLCA does. Both hold estimates of 0 or 1 fixed and give them NaN, and both need a
        maximum of the likelihood, which CI and ICI do not seek. "bootstrap" resamples the cases,
        refits from the estimate, and matches each replicate's classes to the model's.
    n_replicates, random_state, n_jobs, verbose
        For the bootstrap: its size, its seed, joblib's workers, and whether to show progress.
        The result does not depend on `n_jobs` or on the back end.
    """
    check_choice("method", method, ["observed", "opg", "bootstrap"])
    mixture, cases = fitted_cases(model, X, sample_weight)
    if method != "bootstrap" and (reason := why_no_information(model)):
        raise ValueError(f"{reason}: use method='bootstrap'")
    try:
        if method == "bootstrap":
            table = _bootstrap(model, cases, n_replicates, random_state, n_jobs, verbose)
        else:
            table = from_information(model, cases, on_boundary(model, cases), method)
    except Undetermined as error:
        warn(f"there are no standard errors: {error}", IdentifiabilityWarning)
        table = np.full(mixture.parameters.shape, np.nan)
    return labelled_errors(mixture.levels, table)


def labelled_errors(levels: Levels, table: Floats) -> StandardErrors:
    shares = pd.Series(table[0], class_index(table.shape[1]), name="stderr")
    return StandardErrors(shares, labelled_profiles(levels, table[1:]))


def why_no_information(model: LabelModel) -> str | None:
    if model._product_posterior:
        return f"wake-sleep, which fits {model_kind(model)}, does not maximise the likelihood"
    if model.lod_weight > 0:
        return "a fit with lod_weight does not maximise the likelihood"
    if model.n_parameters_ > MAX_INFORMATION_SIDE:
        return (
            f"the model has {model.n_parameters_:,} parameters, and the limit for an information "
            f"matrix is {MAX_INFORMATION_SIDE:,}"
        )
    return None


@single_blas_thread()
def from_information(
    model: LabelModel, cases: Cases, held: NDArray[np.bool_], method: str
) -> Floats:
    """A table shaped like the parameters, with NaN where they are `held` at 0 or left at 1."""
    _require_identified(model)
    mixture = model._generative()
    coordinates = LogOdds(mixture, model._product_prior, held)
    if coordinates.size == 0:
        raise Undetermined("no parameter is free to vary")
    if method == "opg":
        information = coordinates.outer_product(cases)
    else:
        information = coordinates.observed(cases, model.smoothing)
    scale = np.sqrt(coordinates.complete(cases, model.smoothing).diagonal())
    if not (scale > 0).all():
        raise Undetermined("a class has no cases, or none that answered some item")
    scales = np.outer(scale, scale)
    table = coordinates.standard_errors(_inverse(information / scales) / scales)
    n_varying = np.add.reduceat(~held, mixture.shape.first_row, dtype=np.int64)
    table[1:][held[1:] | (n_varying == 1).repeat(mixture.levels.counts, axis=0)] = np.nan
    return table


def align_classes(parameters: Floats, reference: Floats) -> Floats:
    """The columns of `parameters`, in the order that brings them closest to `reference`."""
    _, order = linear_sum_assignment(cdist(reference.T, parameters.T, "sqeuclidean"))
    return parameters[:, order]


def _inverse(information: Floats) -> Floats:
    """`information` is in units of what known classes would give for each coordinate."""
    with suppress(LinAlgError):
        root = solve_triangular(cholesky(information), np.eye(len(information)))
        if ((root**2).sum(axis=1) < _MAX_VARIANCE).all():
            return root @ root.T
    raise Undetermined(
        "the information matrix is singular or indefinite, as it is when there are too many "
        "classes for the data, or when the model was not fitted to them"
    )


def _bootstrap(
    model: LabelModel,
    cases: Cases,
    n_replicates: int,
    random_state: Seed,
    n_jobs: int | None,
    verbose: bool,
) -> Floats:
    most = MAX_START_VALUES // model._generative().parameters.size
    seeds = task_seeds(random_state, check_count("n_replicates", n_replicates, 2, most))
    n_cases = count_cases(cases, "the bootstrap", 2, 2**62)
    _require_identified(model)
    refit = partial(_refit_resample, model, cases, n_cases, task_threads(model, n_jobs))
    replicates = map_tasks(refit, seeds, n_jobs=n_jobs, verbose=verbose, unit="replicate")
    return np.std(replicates, axis=0, ddof=1)


def _refit_resample(
    model: LabelModel, cases: Cases, n_cases: int, n_threads: int, seed: int
) -> Floats:
    mixture, rng = model._generative(), np.random.default_rng(seed)
    counts = rng.multinomial(n_cases, cases.shares)
    resample = Cases(cases.codes, counts.astype(np.float64)).subset(counts > 0)
    init = start_at(mixture, nudge=0.01)
    fit = fit_copy(
        model, mixture.levels, resample, init=init, random_state=rng, n_threads=n_threads
    )
    return align_classes(fit._generative().parameters, mixture.parameters)


def _require_identified(model: LabelModel) -> None:
    if reason := why_unidentified(model):
        raise Undetermined(f"the model is not identified ({reason})")
