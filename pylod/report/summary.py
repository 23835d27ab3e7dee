"""Everything that a reader needs of one fitted model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pylod.analysis.fitting import fitted_cases
from pylod.labels.base import LabelModel
from pylod.report.findings import Findings, find, long_profiles
from pylod.report.summary_page import summary_page
from pylod.report.summary_text import summary_text


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Findings):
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
    coefficients : data frame or None
        The table of `class_predictors` for the model's own covariates, if it has any.
    """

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
            | ({} if self.coefficients is None else {"coefficients": self.coefficients})
        )

    def to_html(self, *, comparison: pd.DataFrame | None = None, title: str | None = None) -> str:
        """A report that needs no other file, to be written as UTF-8.

        It opens with `comparison`, a table from `compare_models`, if that is given.
        Without matplotlib it has the tables but no figures.
        """
        return summary_page(self, comparison, title)


def summary(model: LabelModel, X: Any, sample_weight: ArrayLike | None = None) -> Summary:
    """The statistics, tables and warnings of a fitted SL, IL, CI or ICI model.

    `X` and `sample_weight` are the data that it was fitted to. Weights count as frequencies,
    unless they are a `SurveyDesign`.
    """
    return find(Summary, *fitted_cases(model, X, sample_weight))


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
