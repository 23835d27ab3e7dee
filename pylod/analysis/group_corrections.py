"""Corrects the likelihood-ratio tests of groups for a design, and for the shape of real items.

If the groups do not differ, the statistic is a sum of χ² variables, each times its own factor
(Rao and Scott; Satorra and Bentler). Those factors are the actual variances of the scores of the
parameters that the larger model adds, in units of their information. Both are taken at the
smaller model's fit, and the information is the one that this model expects. Otherwise a group
that strays by chance would also understate its own variance.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pylod._support.blas import single_blas_thread
from pylod._support.types import Floats
from pylod.analysis.errors import Undetermined
from pylod.analysis.likelihood_ratio import draws_like
from pylod.analysis.sampling import as_chi2_per_df
from pylod.data.cases import Cases
from pylod.data.respondents import Positions
from pylod.mixture.design_effect import per_respondent
from pylod.mixture.distribution import Mixture
from pylod.mixture.fit import Fit
from pylod.mixture.information import MAX_INFORMATION_SIDE, Information

_NO_INFORMATION = 1e-7  # for each case. A probability on the boundary has less than this.
_FEWEST_DRAWS, _DRAWS_PER_PARAMETER = 20_000, 50


class Correction(NamedTuple):
    """The mean of one test's factors, the mean of their squares, and their degrees of freedom."""

    mean: float
    mean_square: float
    design_df: float = math.inf

    @classmethod
    def of(cls, effects: Floats, df: float) -> Self:
        """The correction for this covariance of the scores along the `added_axes`.

        A covariance from few clusters, on `df` degrees of freedom, makes equal factors look uneven,
        and the test would then reject too seldom. So their mean square is rid of that noise, as it
        would be for a Wishart matrix (Bai and Saranadasa).
        """
        size, total = len(effects), effects.trace()
        squares = 0.0  # One degree of freedom cannot show that they are uneven.
        if df > 1:
            squares = ((effects**2).sum() - total**2 / df) / ((1 - 1 / df) * (1 + 2 / df))
        return cls(total / size, max(squares / size, (total / size) ** 2), df or math.nan)

    def corrected(self, statistic: float, df: float) -> tuple[float, float]:
        """The statistic and df, scaled to match the mean and variance of χ² (Satterthwaite).

        With estimated factors their ratio is an F (Thomas and Rao), and becomes a χ² of that tail.
        """
        scale = self.mean_square / self.mean
        statistic, df = statistic / scale, df * self.mean / scale
        if self.design_df != math.inf:
            statistic = df * float(as_chi2_per_df(statistic / df, df, self.design_df))
        return statistic, df


@single_blas_thread()
def correction_of(
    by_group: Sequence[Fit], cases: Cases, group_of: Positions, frees_profiles: bool
) -> Correction:
    """The correction of the test that frees each group's shares or, after those, its profiles.

    `by_group` is the smaller model in each group, and `group_of` each respondent's group.
    """
    assert cases.respondents is not None
    informations = [Information(fit.mixture) for fit in by_group]
    size, n_shares = informations[0].size, informations[0].spans[0].stop
    # The first group has the shared parameters. Every other adds its differences from them.
    n_own, n_others = size if frees_profiles else n_shares, len(by_group) - 1
    n_columns = size + n_others * n_own
    if n_columns > MAX_INFORMATION_SIDE:
        raise Undetermined(
            f"it has {n_columns:,} parameters, and the limit is {MAX_INFORMATION_SIDE:,}"
        )
    of_groups = [per_respondent(cases, information.scores) for information in informations]
    # A group's scores go into the shared columns, and the first `n_own` also into its own.
    sources = np.r_[:size, :n_own]
    places = [np.r_[:size, first : first + n_own] for first in range(size, n_columns, n_own)]
    places.insert(0, np.arange(size))

    def scores(rows: Positions) -> Floats:
        table = np.zeros((len(rows), n_columns))
        for group in np.unique(group_of[rows]).tolist():
            members, place = np.flatnonzero(group_of[rows] == group), places[group]
            own = of_groups[group](rows[members])
            table[np.ix_(members, place)] = own[:, sources[: len(place)]]
        return table

    expected = np.zeros((n_columns, n_columns))
    for group, (fit, place) in enumerate(zip(by_group, places, strict=True)):
        own = cases.reweighted(cases.totals(cases.respondents.weights * (group_of == group)))
        block = _expected_information(fit, own) * own.total / cases.total
        expected[np.ix_(place, place)] += block[np.ix_(*[sources[: len(place)]] * 2)]
    of_differences = (np.arange(n_own) >= n_shares) | (not frees_profiles)
    is_added = np.r_[np.zeros(size, bool), np.tile(of_differences, n_others)]
    axes = added_axes(expected, is_added)
    if not axes.size:
        raise Undetermined("the data say nothing about the parameters that it adds")
    width = n_columns + by_group[0].parameters.size
    effects = axes.T @ cases.respondents.covariance(scores, width) @ axes / cases.total
    return Correction.of(effects, cases.respondents.degrees_of_freedom)


def _expected_information(fit: Fit, cases: Cases) -> Floats:
    """The information of one case, from fixed draws from the model with these cases' gaps."""
    information = Information(fit.mixture)
    draws = draws_for_information(fit.mixture, cases, information.size)
    return information.outer_product(draws) / draws.total


def draws_for_information(mixture: Mixture, cases: Cases, n_parameters: int) -> Cases:
    return draws_like(mixture, cases, max(_FEWEST_DRAWS, _DRAWS_PER_PARAMETER * n_parameters))


def added_axes(information: Floats, is_added: NDArray[np.bool_]) -> Floats:
    """Combinations of the scores that have unit variance, and no correlation with each other or
    with any score of the smaller model."""
    identity = np.eye(len(information))
    kept = _whitened(identity[:, ~is_added], information)
    added = identity[:, is_added] - kept @ (kept.T @ information[:, is_added])
    return _whitened(added, information)


def _whitened(axes: Floats, information: Floats) -> Floats:
    values, vectors = np.linalg.eigh(axes.T @ information @ axes)
    is_known = values > _NO_INFORMATION
    return axes @ (vectors[:, is_known] / np.sqrt(values[is_known]))
