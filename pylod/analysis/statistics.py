"""The numbers that describe one fit. docs/statistics.md defines each."""

import math
import sys
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, entr, logsumexp, rel_entr

from pylod._support.messages import Message
from pylod._support.types import MISSING, Floats
from pylod.analysis.linked_rows import settings_over_time
from pylod.analysis.saturated import saturated_log_likelihood, why_not_saturated
from pylod.data.cases import Cases
from pylod.data.schema import Schema
from pylod.labels.measures import SAME_FIT
from pylod.metrics.encoder import Encoder
from pylod.metrics.exact import lod_of_cases
from pylod.metrics.measurement import measure
from pylod.mixture.criteria import criteria
from pylod.mixture.design_effect import design_bic, design_effect
from pylod.mixture.distribution import Mixture
from pylod.mixture.encoders import MixtureEncoder
from pylod.mixture.fit import Fit
from pylod.mixture.structure import Structure

LOD_UNDEFINED = "LOD undefined"  # a topic of messages
_FEWEST_CASES_PER_CELL = 5  # on average; below that, G² is far from its χ² limit
_QUICK_JOINT_STATES = 2**33  # of X and Y, over all starts: a second or two of enumeration


def fit_statistics(fit: Fit, cases: Cases) -> dict[str, Any]:
    """All that one pass over the data tells, in the order of the comparison table."""
    mixture, structure = fit.mixture, fit.structure
    log_p = mixture.log_likelihood(cases)
    mean = cases.mean(log_p)
    information = mixture.per_case(cases, lambda p: rel_entr(p, mixture.prior).sum(axis=1))
    sound_mean = math.nan if fit.collapse else mean  # A collapsed fit would win by any criterion.
    return {
        "model": fit.recipe.name,
        "states": "x".join(map(str, structure.latent_shape)),
        "n_classes": structure.n_classes,
        **settings_over_time(fit, cases),
        "n_parameters": structure.n_parameters,
        "total_log_likelihood": cases.total * mean,
        "mean_log_likelihood": mean,
        **criteria(sound_mean, cases.total, structure.n_parameters),
        **_goodness_of_fit(structure, cases, log_p),
        **_separation(mixture, cases),
        "smallest_class": float(mixture.prior.min()),
        "n_starts": fit.n_starts,
        "n_starts_at_best": n_starts_at_best(fit),
        "mutual_information": max(cases.steps.mean(information), 0.0),
        **(_under_design(mixture, cases, sound_mean) if cases.design else {}),
    }


def deciding_criterion(statistics: pd.DataFrame | dict[str, Any]) -> str:
    """The column by which a model is chosen: BIC, allowing for the design if there is one."""
    return "design_bic" if "design_bic" in statistics else "bic"


def deciding_values(comparison: pd.DataFrame) -> Floats:
    """Each row's `deciding_criterion`. The lowest is best, and a fit without one gets infinity."""
    return comparison[deciding_criterion(comparison)].fillna(np.inf).to_numpy(np.float64)


def count_of(cases: Cases, is_counted: NDArray[np.bool_]) -> float:
    """The number of marked cases. Under a design, each respondent counts as one."""
    if cases.design:
        return float(is_counted[cases.case_of_row].sum())
    return float(cases.weights[is_counted].sum())


def is_sparse(statistics: Any) -> bool:
    """Whether there is less than a complete case for each possible row.

    χ² then hangs on the rarest few.
    """
    n_cells = statistics["df"] + statistics["n_parameters"] + 1
    return bool(statistics.get("n_complete", math.inf) < n_cells * (1 - 1e-9))


def n_starts_at_best(fit: Fit) -> int:
    """How many starts reached the best optimum, to within a multiple of the tolerance."""
    return len(fit.best_starts(fit.recipe.same_optimum))


def lod_statistics(fit: Fit, cases: Cases) -> dict[str, float]:
    """LOD on the complete rows, its error if it is estimated, and its range over good starts."""
    if why_no_lod(fit.schema, cases):
        return dict.fromkeys(["lod", "lod_stderr", "lod_min", "lod_max"], math.nan)
    complete = cases.subset(cases.is_complete)
    is_exact = _is_quick_to_enumerate(fit.structure, 1 + fit.n_starts)
    fits = [fit, *map(fit.with_start, fit.best_starts(SAME_FIT))]
    values, errors = zip(*(_lod(each.encoder(), complete, is_exact) for each in fits), strict=True)
    return {
        "lod": values[0],
        "lod_stderr": errors[0],
        "lod_min": min(values),
        "lod_max": max(values),
    }


def why_no_lod(schema: Schema, cases: Cases) -> str | None:
    if schema.timeline:
        return "LOD, G² and χ² are left out: they need independent rows"
    if not schema.is_discrete:
        needs = "discrete items and no covariates" if schema.covariates else "discrete items"
        return Message(f"LOD is left out: it needs {needs}", topic=LOD_UNDEFINED)
    if cases.is_complete.any():
        return None
    return "LOD is left out: it needs complete rows, and every row has a missing answer"


def has_table_of_answers(schema: Schema) -> bool:
    """Whether each case is one cell in a table of all the rows that are possible."""
    return schema.is_discrete and not schema.timeline


def why_no_g2_test(structure: Structure, cases: Cases) -> str | None:
    """Why G² does not follow χ² on the table's degrees of freedom, if it does not."""
    if cases.design:
        return "the rows were sampled under a design"
    complete = cases.taken(cases.is_complete)
    if complete.total < _FEWEST_CASES_PER_CELL * structure.n_cells:
        return "there are fewer than five complete cases per possible pattern of answers"
    for title, given, in_complete in zip(
        structure.schema.coded_titles, cases.codes.T, complete.codes.T, strict=True
    ):
        if not np.isin(given[given != MISSING], in_complete).all():
            return f"an answer to {title!r} never occurs without a gap, so some cells are unknown"
    return None


def model_entropy(mixture: Mixture) -> float:
    """H(X) under the model, or NaN if X has too many states."""
    structure = mixture.structure
    is_quick = has_table_of_answers(structure.schema) and _is_quick_to_enumerate(structure, 1)
    return MixtureEncoder(mixture).observed_entropy() if is_quick else math.nan


def _goodness_of_fit(structure: Structure, cases: Cases, log_p: Floats) -> dict[str, float]:
    """G² and χ² against the saturated model. The table's empty cells need no visit."""
    if not has_table_of_answers(structure.schema):
        return dict.fromkeys(["g2", "chi2", "df", "g2_p_value"], math.nan)
    n_cells, n_parameters = structure.n_cells, structure.n_parameters
    df: float = n_cells - 1 - n_parameters
    g2 = chi2 = p_value = math.nan
    counts = structure.schema.levels.counts
    if not why_not_saturated(cases, counts):
        log_ratio = saturated_log_likelihood(cases, counts) - log_p
        log_shares = np.log(cases.weights) - math.log(cases.total)
        g2 = max(2 * cases.total * cases.mean(log_ratio), 0.0)
        with np.errstate(over="ignore"):  # χ² = Σ O²/E - n
            chi2 = max(float(cases.total * np.expm1(logsumexp(log_shares + log_ratio))), 0.0)
        if df > 0 and not why_no_g2_test(structure, cases):
            p_value = float(chdtrc(df, g2))
    if df >= 2**53:  # a column of a data frame cannot hold integers of every size
        df = float(df) if df <= sys.float_info.max else math.inf
    return {"g2": g2, "chi2": chi2, "df": df, "g2_p_value": p_value}


def _under_design(mixture: Mixture, cases: Cases, mean: float) -> dict[str, float]:
    effect = design_effect(mixture, cases)
    bic = design_bic(mean, cases.total, mixture.structure.n_parameters, effect)
    return {"design_effect": effect, "design_bic": bic}


def _separation(mixture: Mixture, cases: Cases) -> dict[str, float]:
    """How surely cases are classified. With one class there is nothing to separate: NaN."""
    per_row = [
        (entr(posterior).sum(axis=1), 1 - posterior.max(axis=1))
        for _, posterior in mixture.infer_in_blocks(cases)
    ]
    entropy, error = (cases.steps.mean(values) for values in np.hstack(per_row))
    n_classes, prior_entropy = len(mixture.prior), float(entr(mixture.prior).sum())
    return {
        "classification_entropy": entropy,
        "relative_entropy": 1 - entropy / math.log(n_classes) if n_classes > 1 else math.nan,
        "entropy_r2": 1 - entropy / prior_entropy if prior_entropy > 1e-12 else math.nan,
        "classification_error": error,
    }


def _lod(encoder: Encoder, complete: Cases, is_exact: bool) -> tuple[float, float]:
    if is_exact:
        return lod_of_cases(encoder, complete), 0.0
    # Every start gets the same draws, so that their range is not the noise of sampling.
    n_draws = int(np.clip(2**20 // len(encoder.levels), 1000, 10_000))
    estimate = measure(encoder, complete, n_draws, np.random.default_rng(0)).lod
    return estimate.value, estimate.stderr


def _is_quick_to_enumerate(structure: Structure, n_times: int) -> bool:
    return structure.n_cells * max(structure.n_classes, 8) * n_times <= _QUICK_JOINT_STATES
