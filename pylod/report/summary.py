"""Everything that a reader needs of one fitted model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pylod._support.types import Floats
from pylod.analysis.diagnostics import find_problems, on_boundary
from pylod.analysis.errors import Undetermined, from_information, why_no_information
from pylod.analysis.fitting import fitted_cases
from pylod.analysis.statistics import fit_statistics, lod_statistics, model_entropy, why_no_lod
from pylod.analysis.tables import (
    MAX_TABLE_SIDE,
    class_index,
    classification_counts,
    labelled_classification,
    labelled_profiles,
    profile_table,
    residual_table,
)
from pylod.data.cases import Cases
from pylod.labels.base import LabelModel
from pylod.mixture.distribution import Mixture
from pylod.report.summary_page import summary_page
from pylod.report.summary_text import summary_text

_QUICK_INFORMATION = 2e11  # distinct rows × parameters²: some seconds of matrix products


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The result of `summary`. Print it, or take its parts; docs/statistics.md defines them.

    Attributes
    ----------
    statistics : dict
        The model's row of `compare_models`, with `n_cases`, `n_complete`, `model_entropy` and
        `n_boundary`.
    classes : data frame
        By class: `share`, its `stderr`, the share `assigned` to it, and their `mean_posterior`.
        With several latents, the first columns give the state of each.
    profiles, profile_errors : data frames
        `profile_table`, and its standard errors from the observed information.
    classification, residuals : data frames
        `classification_table` and `bivariate_residuals`.
    warnings : list of str
        Reasons to distrust the fit.
    notes : list of str
        What was left out, and why.
    """

    statistics: dict[str, Any]
    classes: pd.DataFrame
    profiles: pd.DataFrame
    profile_errors: pd.DataFrame
    classification: pd.DataFrame
    residuals: pd.DataFrame
    warnings: list[str]
    notes: list[str]

    def __repr__(self) -> str:
        return summary_text(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `json.dump`. Tables are lists of rows; NaN and infinity are None."""
        return plain_data(
            {
                "statistics": self.statistics,
                "classes": self.classes.reset_index(),
                "profiles": long_profiles(self),
                "classification": self.classification.to_numpy().tolist(),
                "residuals": self.residuals,
                "warnings": self.warnings,
                "notes": self.notes,
            }
        )

    def to_html(self, *, comparison: pd.DataFrame | None = None, title: str | None = None) -> str:
        """A report that needs no other file, to be written as UTF-8.

        It opens with `comparison`, a table from `compare_models`, if that is given.
        Without matplotlib it has the tables but no figures.
        """
        return summary_page(self, comparison, title)


def summary(model: LabelModel, X: Any, sample_weight: ArrayLike | None = None) -> Summary:
    """The statistics, tables and warnings of a fitted SL, IL, CI or ICI model.

    `X` and `sample_weight` are the data that it was fitted to. Weights count as frequencies.
    """
    mixture, cases = fitted_cases(model, X, sample_weight)
    counts = classification_counts(mixture, cases)
    boundary = on_boundary(model, cases)
    errors, no_errors = _errors(model, cases, boundary)
    residuals, no_residuals = _residuals(mixture, cases)
    statistics = {
        "n_cases": cases.total,
        "n_complete": float(cases.weights[cases.is_complete].sum()),
        **fit_statistics(model, cases),
        **lod_statistics(model, cases),
        "model_entropy": model_entropy(mixture),
        "n_boundary": int(boundary.sum()),
    }
    omissions = no_errors, no_residuals, why_no_lod(cases)
    return Summary(
        statistics,
        _classes(mixture, errors[0], counts),
        profile_table(model),
        labelled_profiles(mixture.levels, errors[1:]),
        labelled_classification(counts),
        residuals,
        [message for _, message in find_problems(model, cases)] + _cautions(statistics, cases),
        [f"{omission}." for omission in omissions if omission] + _test_notes(statistics),
    )


def long_profiles(result: Summary) -> pd.DataFrame:
    """One row per `item`, `level` and `class`, with its `probability` and `stderr`."""
    profiles = result.profiles
    return (
        profiles.index.repeat(profiles.shape[1])
        .to_frame(index=False)
        .assign(
            **{"class": np.tile(profiles.columns, len(profiles))},
            probability=profiles.to_numpy().ravel(),
            stderr=result.profile_errors.to_numpy().ravel(),
        )
    )


def plain_data(value: Any) -> Any:
    """`value` in the types of strict JSON. A label of any other type becomes text."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {str(key): plain_data(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [plain_data(entry) for entry in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _errors(model: LabelModel, cases: Cases, held: NDArray[np.bool_]) -> tuple[Floats, str]:
    """Standard errors, or NaN and the reason."""
    if reason := why_no_information(model):
        reason += "; use standard_errors with method='bootstrap'"
    elif len(cases) * model.n_parameters_**2 > _QUICK_INFORMATION:
        reason = "they would take long; use standard_errors"
    else:
        try:
            return from_information(model, cases, held, "observed"), ""
        except Undetermined as error:
            reason = str(error)
    return np.full(held.shape, np.nan), f"Standard errors are left out: {reason}"


def _residuals(mixture: Mixture, cases: Cases) -> tuple[pd.DataFrame, str]:
    """Bivariate residuals, or an empty table and the reason."""
    if mixture.levels.counts.sum() <= MAX_TABLE_SIDE:
        return residual_table(mixture, cases), ""
    empty = pd.DataFrame(columns=["item_1", "item_2", "n", "chi2", "df", "residual"])
    return empty, f"Residuals are left out: the items have over {MAX_TABLE_SIDE:,} levels in all"


def _classes(mixture: Mixture, errors: Floats, counts: Floats) -> pd.DataFrame:
    sizes, assigned = mixture.latent_shape, counts.sum(axis=0)
    states = np.unravel_index(np.arange(len(counts)), sizes) if len(sizes) > 1 else ()
    columns = {
        **{f"latent{j}": state for j, state in enumerate(states)},
        "share": mixture.prior(),
        "stderr": errors,
        "assigned": assigned / assigned.sum(),
        "mean_posterior": counts.diagonal() / np.where(assigned > 0, assigned, np.nan),
    }
    return pd.DataFrame(columns, class_index(len(counts)))


def _cautions(statistics: dict[str, Any], cases: Cases) -> list[str]:
    cautions = []
    if statistics["n_starts"] > 1 and statistics["n_starts_at_best"] == 1:
        cautions.append("Only one start reached the best fit, so more may find a better one.")
    if n_boundary := statistics["n_boundary"]:
        cautions.append(
            f"Answer probabilities estimated at 0, on the boundary: {n_boundary:,}. They have no "
            "standard error, and the other standard errors treat them as known."
        )
    if cases.total < len(cases) / 2:
        cautions.append(
            f"The weights sum to {cases.total:,.4g} over {len(cases):,} distinct rows. They "
            "count as frequencies, so scale them to sum to the size of the sample."
        )
    return cautions


def _test_notes(statistics: dict[str, Any]) -> list[str]:
    if 0 < statistics["n_complete"] < statistics["n_cases"]:
        return ["G², χ² and LOD use the complete rows only, so G² has no p-value."]
    if statistics["n_complete"] and statistics["df"] > 0 and math.isnan(statistics["g2_p_value"]):
        return ["G² has no p-value: there are fewer than five cases per possible row."]
    return []
