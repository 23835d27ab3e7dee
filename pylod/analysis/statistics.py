"""The numbers that describe one fit. docs/statistics.md defines each."""

import math
import sys
from typing import Any

import numpy as np
from scipy.special import chdtrc, entr, logsumexp

from pylod._support.types import Floats
from pylod.data.cases import Cases
from pylod.labels.base import LabelModel
from pylod.metrics.exact import lod_of_cases
from pylod.metrics.measurement import measure
from pylod.mixture.distribution import Mixture

_FEWEST_CASES_PER_CELL = 5  # on average; below that, G² is far from its χ² limit
_QUICK_JOINT_STATES = 2**33  # of X and Y, over all starts: a second or two of enumeration
_SAME_LOD_FIT = 1e-4  # as in lod_by_start


def model_kind(model: LabelModel) -> str:
    return ("SL", "IL", "CI", "ICI")[model._product_prior + 2 * model._product_posterior]


def fit_statistics(model: LabelModel, cases: Cases) -> dict[str, Any]:
    """All that one pass over the data tells, in the order of the comparison table."""
    mixture = model._generative()
    log_p = mixture.log_likelihood(cases.codes)
    return {
        "model": model_kind(model),
        "states": "x".join(map(str, mixture.latent_shape)),
        "n_classes": len(mixture.prior()),
        "n_parameters": model.n_parameters_,
        **_criteria(cases.mean(log_p), cases.total, model.n_parameters_),
        **_goodness_of_fit(cases, log_p, mixture.levels.n_states, model.n_parameters_),
        **_separation(mixture, cases),
        "smallest_class": float(mixture.prior().min()),
        "n_starts": len(model.starts_),
        # Starts that end on one optimum still differ by a multiple of the tolerance.
        "n_starts_at_best": len(_best_starts(model, max(10 * model.tol, 1e-6))),
        "mutual_information": max(cases.mean(mixture.information(cases.codes)), 0.0),
    }


def lod_statistics(model: LabelModel, cases: Cases) -> dict[str, float]:
    """LOD on the complete rows, its error if it is estimated, and its range over good starts."""
    if why_no_lod(cases):
        return dict.fromkeys(["lod", "lod_stderr", "lod_min", "lod_max"], math.nan)
    complete = cases.subset(cases.is_complete)
    is_exact = _is_quick_to_enumerate(model._generative(), 1 + len(model.starts_))
    fits = [model, *map(model.with_start, _best_starts(model, _SAME_LOD_FIT))]
    values, errors = zip(
        *(_lod(fit._generative(), complete, is_exact) for fit in fits), strict=True
    )
    return {
        "lod": values[0],
        "lod_stderr": errors[0],
        "lod_min": min(values),
        "lod_max": max(values),
    }


def why_no_lod(cases: Cases) -> str | None:
    if cases.is_complete.any():
        return None
    return "LOD is left out: it needs complete rows, and every row has a missing answer"


def model_entropy(mixture: Mixture) -> float:
    """H(X) = I(X; Y) + H(X|Y) under the model, or NaN if X has too many states."""
    if not _is_quick_to_enumerate(mixture, 1):
        return math.nan
    given_class = (entr(mixture.parameters[1:]) * mixture.prior()).sum()
    return mixture.model_information() + float(given_class)


def _criteria(mean: float, n: float, n_parameters: int) -> dict[str, float]:
    penalties = {
        "aic": 2,
        "bic": math.log(n),
        "caic": math.log(n) + 1,
        "adjusted_bic": math.log((n + 2) / 24),
    }
    criteria = {name: -2 * n * mean + each * n_parameters for name, each in penalties.items()}
    return {"total_log_likelihood": n * mean, "mean_log_likelihood": mean, **criteria}


def _goodness_of_fit(
    cases: Cases, log_p: Floats, n_cells: int, n_parameters: int
) -> dict[str, float]:
    """G² and χ² of the table of complete rows. Its empty cells need no visit."""
    df: float = n_cells - 1 - n_parameters
    g2 = chi2 = p_value = math.nan
    is_complete = cases.is_complete
    if is_complete.any():
        complete = cases.subset(is_complete)
        log_shares = np.log(complete.weights) - math.log(complete.total)
        log_ratio = log_shares - log_p[is_complete]
        g2 = max(2 * complete.total * complete.mean(log_ratio), 0.0)
        with np.errstate(over="ignore"):  # χ² = Σ O²/E - n
            chi2 = max(float(complete.total * np.expm1(logsumexp(log_shares + log_ratio))), 0.0)
        if is_complete.all() and df > 0 and complete.total >= _FEWEST_CASES_PER_CELL * n_cells:
            p_value = float(chdtrc(df, g2))
    if df >= 2**53:  # a column of a data frame cannot hold integers of every size
        df = float(df) if df <= sys.float_info.max else math.inf
    return {"g2": g2, "chi2": chi2, "df": df, "g2_p_value": p_value}


def _separation(mixture: Mixture, cases: Cases) -> dict[str, float]:
    """How surely cases are classified. With one class there is nothing to separate: NaN."""
    per_row = [
        (entr(posterior).sum(axis=1), 1 - posterior.max(axis=1))
        for _, posterior in mixture.infer_in_blocks(cases.codes)
    ]
    entropy, error = (cases.mean(values) for values in np.hstack(per_row))
    n_classes, prior_entropy = len(mixture.prior()), float(entr(mixture.prior()).sum())
    return {
        "classification_entropy": entropy,
        "relative_entropy": 1 - entropy / math.log(n_classes) if n_classes > 1 else math.nan,
        "entropy_r2": 1 - entropy / prior_entropy if prior_entropy > 1e-12 else math.nan,
        "classification_error": error,
    }


def _lod(mixture: Mixture, complete: Cases, is_exact: bool) -> tuple[float, float]:
    if is_exact:
        return lod_of_cases(mixture, complete), 0.0
    # Every start gets the same draws, so that their range is not the noise of sampling.
    n_draws = int(np.clip(2**20 // len(mixture.levels), 1000, 10_000))
    estimate = measure(mixture, complete, "full", n_draws, np.random.default_rng(0)).lod
    return estimate.value, estimate.stderr


def _best_starts(model: LabelModel, within: float) -> list[int]:
    objective = model.starts_.objective
    return objective.index[objective.max() - objective <= within].tolist()


def _is_quick_to_enumerate(mixture: Mixture, n_times: int) -> bool:
    return mixture.levels.n_states * max(len(mixture.prior()), 8) * n_times <= _QUICK_JOINT_STATES
