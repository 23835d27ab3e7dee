"""Intervals and tests on the degrees of freedom that the way of sampling leaves."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from pylod._support.types import Floats


class WaldTest(NamedTuple):
    """A Wald test. The last two fields are those of the F test that a design calls for."""

    statistic: float
    df: float
    p_value: float
    f_statistic: float = np.nan
    denominator_df: float = np.nan


def wald_table(rows: Iterable[tuple[Any, ...]], keys: list[str]) -> pd.DataFrame:
    """A frame of rows that hold their `keys` and a test. It has F's columns only if F is used."""
    table = pd.DataFrame(rows, columns=[*keys, *WaldTest._fields])
    has_f = table["f_statistic"].notna().any()
    return table if has_f else table.drop(columns=["f_statistic", "denominator_df"])


def interval(estimates: Floats, errors: Floats, df: float | Floats) -> tuple[Floats, Floats]:
    """A 95% interval by Student's t. With infinite `df` that is the normal distribution."""
    reach = stdtrit(df, 0.975) * errors
    return estimates - reach, estimates + reach


def two_sided_p(estimates: Floats, errors: Floats, df: float | Floats) -> Floats:
    return 2 * np.asarray(stdtr(df, -abs(estimates / errors)), np.float64)


def as_chi2_per_df(ratio: Any, df: Any, design_df: float) -> Floats:
    """Converts the ratio, an F with few clusters, to the χ² / df that has nearly the same tail."""
    return np.asarray((design_df + 0.5 - 1 / df) * np.log1p(ratio / design_df))


def wald_test(contrasts: Floats, covariance: Floats, df: float) -> WaldTest:
    """Tests that all the contrasts are zero. Some may follow from the others.

    `df` is that of the covariance. If it is finite, the p-value comes from F.
    """
    if not (np.isfinite(contrasts).all() and np.isfinite(covariance).all()):
        return WaldTest(np.nan, np.nan, np.nan)
    errors = np.sqrt(abs(covariance.diagonal()))
    errors[errors == 0] = 1
    values, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    along, varies = contrasts / errors @ axes, values > 1e-9
    size = int(varies.sum())
    if not 0 < size <= df or (abs(along[~varies]) > 1e-5).any():
        return WaldTest(np.nan, np.nan, np.nan)
    statistic = float((along[varies] ** 2 / values[varies]).sum())
    if df == np.inf:
        return WaldTest(statistic, size, float(chdtrc(size, statistic)))
    left = df - size + 1  # Korn and Graubard's adjustment for a variance from few clusters
    f_statistic = statistic * left / (df * size)
    return WaldTest(statistic, size, float(fdtrc(size, left, f_statistic)), f_statistic, left)
