"""The numbers in a summary. Its text, tables and pages are made from these alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pylod._support.nouns import CLASSES, STATES, Noun
from pylod.analysis.chain_results import ChainResults


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """`Summary` describes the fields, and adds the forms in which they are shown."""

    statistics: dict[str, Any]
    classes: pd.DataFrame
    profiles: pd.DataFrame
    profile_errors: pd.DataFrame
    classification: pd.DataFrame
    residuals: pd.DataFrame
    warnings: list[str]
    notes: list[str]
    coefficients: pd.DataFrame | None
    method: dict[str, str]
    marks: pd.DataFrame
    error_df: float
    correlations: pd.DataFrame | None = None
    chain: ChainResults | Any = None  # With Any, a script need not first rule out None.

    @property
    def noun(self) -> Noun:
        """The word for the classes, which a hidden Markov model calls states."""
        return noun_of(self.statistics)

    @property
    def rows(self) -> str:
        """The word for the units that are assigned to classes."""
        return "steps" if self.chain else "cases"

    @property
    def average_posteriors(self) -> pd.DataFrame:
        """Each class's mean probability (columns) among the cases assigned to each (rows)."""
        return (self.classification / self.classification.sum()).T


def noun_of(statistics: dict[str, Any] | pd.DataFrame) -> Noun:
    """The word for the classes of one model, or of those in a comparison."""
    return STATES if "transitions" in statistics else CLASSES


def are_alike(profiles: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Whether two tables of profiles describe the same classes, in the same order."""
    return (
        profiles.shape == others.shape
        and profiles.columns.equals(others.columns)
        and np.allclose(profiles, others, rtol=0.01, atol=0.01)
    )
