"""95% intervals of the classes' shares, from the profile likelihood.

Where classes overlap, a class can grow by taking in its neighbours, and the likelihood then falls
far more slowly than its curvature at the estimate suggests. An interval made from the standard
error is then too narrow. So a share is held at other values while all else is fitted again, and
its interval ends where a likelihood-ratio test rejects. The statistic is scaled in two ways.

- Under a sandwich it is divided by the ratio of the share's variance to the one that the
  information alone gives (Rao and Scott).
- As the share moves, the directions in which the other parameters can fit noise turn. The best fit
  has had its pick of them, so the statistic's mean is not 1, but about 1 + γ², where γ is the rate
  of that turn (Efron's curvature). It is divided by that mean, as in Bartlett's correction. γ² is
  estimated as the squared sines of the angles between the two fits' scores, over the statistic.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, logit, stdtrit

from pylod._support.blas import single_blas_thread
from pylod._support.types import MISSING, Floats
from pylod.analysis.errors import Uncertainty
from pylod.analysis.intervals import bounds
from pylod.analysis.likelihood_ratio import in_whole_cases
from pylod.data.cases import Cases
from pylod.mixture.climbing import Climber
from pylod.mixture.distribution import Mixture
from pylod.mixture.fit import Fit
from pylod.mixture.information import Information
from pylod.mixture.smoothing import pseudo_counts
from pylod.mixture.source import Source

_EMPTY = 1e-6  # A smaller share is on the boundary.
# Wilson's interval is as good if the classes are nearly known, or if its reach is short.
_NEARLY_KNOWN = 1.5  # a share's variance, as a multiple of the one that known classes would give
_SHORT_REACH = 0.1  # in log-odds
_MOST_WORK = 3e8  # shares × (cells × classes + parameters³): some seconds
_FEWEST_CASES, _CASES_PER_PARAMETER = 2000, 20  # in a sample that stands for all in the angles
_LONGEST_STRIDE = 0.7  # in log-odds. After a longer one the classes might trade places.
_CLOSE, _MOST_TRIALS = 0.03, 20
_NEGLIGIBLE_GAIN, _MOST_STEPS = 1e-4, 1000  # of one refit, whose gain is in the total objective
_NUDGE, _FLAT = 0.003, 1e-9

# From a start and a share: see `_Likelihood._test`.
_Test = Callable[[Floats, float], tuple[Floats, float]]


def share_bounds(
    fit: Fit, cases: Cases, errors: Floats, uncertainty: Uncertainty | None, df: float
) -> Floats:
    """The low and the high ends for a fit's own shares, which have these standard errors.

    Shares that are no parameters of their own, being products or means, get Wilson's interval. So
    do those whose errors come from the bootstrap, and have no `uncertainty`.
    """
    if uncertainty is None or not fit.structure.linkage.has_free_shares:
        return np.array(bounds(fit.mixture.prior, errors, df, True))
    likelihood = _Likelihood(fit, cases, uncertainty, n_sets=1)
    return likelihood.errors_and_bounds(0, MISSING, df)[1:]


def shares_by_group(joint: Fit, cases: Cases, uncertainty: Uncertainty, dfs: list[float]) -> Floats:
    """By group: the standard errors of its shares, their low ends, and their high ends.

    `joint` has the group as its last item. `dfs` has each group's degrees of freedom.
    """
    likelihood = _Likelihood(joint, cases, uncertainty, len(dfs))
    rows = joint.structure.per_item(np.arange(float(len(joint.parameters))))[-1]
    found = [likelihood.errors_and_bounds(int(rows[g]), g, df) for g, df in enumerate(dfs)]
    return np.array(found)


class _HoldingShare(Source):
    """E-steps whose counts in one row are rescaled, so that the M-step gives class y this share.

    The row is that of the prior, or that of a group. `added` is the row's pseudo-count.
    """

    def __init__(self, source: Source, row: int, added: float, y: int, share: float) -> None:
        self._source, self._row, self._added, self._y, self._share = source, row, added, y, share

    def expect(self, parameters: Floats) -> tuple[Floats, float]:
        statistics, log_likelihood = self._source.expect(parameters)
        counts = statistics[self._row] + self._added
        total = counts.sum()
        held = counts * ((1 - self._share) * total / max(total - counts[self._y], 1e-300))
        held[self._y] = self._share * total
        statistics[0] += held - counts
        statistics[self._row] = held - self._added
        return statistics, log_likelihood


class _Likelihood:
    """The likelihood around a fit that has `n_sets` sets of shares: its own, or one by group."""

    def __init__(self, fit: Fit, cases: Cases, uncertainty: Uncertainty, n_sets: int) -> None:
        self._fit, self._uncertainty, self._total = fit, uncertainty, cases.total
        recipe, structure = fit.recipe, fit.structure
        self._climber = Climber(replace(recipe, accelerate=True), structure, cases)
        self._source = self._climber.source
        added = pseudo_counts(recipe, structure, cases)
        self._added = np.broadcast_to(added, structure.answer_rows.stop)
        self._top = self._climber.run(fit.parameters[None].copy(), 0, 0).objective[0]
        statistics = self._source.expect(fit.parameters)[0]
        self._n_counted = self._total * statistics.sum(axis=1)
        work = self._climber.work_per_step + structure.n_parameters**3
        self._is_quick = n_sets * structure.n_classes * work <= _MOST_WORK
        n_sampled = max(_FEWEST_CASES, _CASES_PER_PARAMETER * structure.n_parameters)
        self._sample = cases
        if len(cases) > n_sampled:
            self._sample = in_whole_cases(cases.reweighted(cases.shares * n_sampled))

    @single_blas_thread()
    def errors_and_bounds(self, row: int, group: int, df: float) -> Floats:
        """The errors and the two ends of the shares that this row of the statistics counts."""
        shares, errors, plain_errors = self._shares_and_errors(group)
        found = np.array([errors, *bounds(shares, errors, df, True)])
        quantile, spreads = float(stdtrit(df, 0.975)), shares * (1 - shares)
        with np.errstate(divide="ignore", invalid="ignore"):
            reaches, scales = quantile * errors / spreads, (errors / plain_errors) ** 2
        overlaps = plain_errors**2 * self._n_counted[row] > _NEARLY_KNOWN * spreads
        for y in np.flatnonzero(overlaps & (reaches > _SHORT_REACH) & self._is_quick).tolist():
            if len(shares) == 2 and y == 1:
                found[1:, 1] = 1 - found[:0:-1, 0]
            else:
                test = partial(self._test, row, y, scales[y], quantile)
                steps = -reaches[y], reaches[y]
                found[1:, y] = [self._end(test, shares[y], step) for step in steps]
        return found

    def _shares_and_errors(self, group: int) -> Floats:
        """The shares, their errors, and the errors that the information alone would give them.

        A group's shares are the posterior of a case that gave no other answer, and the gradient of
        log p(y|x) is the score given the class, less the score.
        """
        schema, (information, *covariances) = self._fit.schema, self._uncertainty
        codes = np.full((1, len(schema.levels)), MISSING, np.int16)
        codes[:, -1:] = group
        case = Cases(codes, np.ones(1), np.full((1, len(schema.centres)), np.nan))
        shares = self._fit.mixture.posterior(case)[0]
        slopes = -information.scores(case).repeat(len(shares), axis=0)
        for y, (used, scores) in enumerate(information.of_steps(case)):
            slopes[y, used] += scores[0]
        varying = np.where(np.minimum(shares, 1 - shares) > _EMPTY, shares, np.nan)
        errors = [varying * np.sqrt(abs((slopes @ x * slopes).sum(axis=1))) for x in covariances]
        return np.array([shares, *errors])

    def _end(self, test: _Test, share: float, step: float) -> float:
        """The share at which the test just rejects, on the side of `step`.

        `step` is a first guess of the distance in log-odds. The test's root is nearly linear in
        that distance, so the search interpolates it. Each refit starts from the furthest one that
        was inside the interval.
        """

        def share_at(distance: float) -> float:
            return float(expit(logit(share) + math.copysign(distance, step)))

        start, inside, outside = self._fit.parameters, (0.0, 0.0), None
        distance = min(abs(step), _LONGEST_STRIDE)
        for _ in range(_MOST_TRIALS):
            table, root = test(start, share_at(distance))
            if abs(root - 1) < _CLOSE:
                return share_at(distance / root)
            if root < 1:
                start, inside = table, (distance, root)
            else:
                outside = distance, root
            if outside:
                part = (1 - inside[1]) / (outside[1] - inside[1])
                distance = inside[0] + min(max(part, 0.1), 0.9) * (outside[0] - inside[0])
            elif abs(share_at(distance) - 0.5) > 0.5 - 0.1 / self._total:
                return float(step > 0)  # The class could be empty, or the only one.
            else:
                distance += min(distance * (1 / max(root, 0.1) - 1), _LONGEST_STRIDE)
        return share_at(distance)

    def _test(
        self, row: int, y: int, scale: float, quantile: float, start: Floats, share: float
    ) -> tuple[Floats, float]:
        """The best parameters that give class y this share, and the root of their statistic.

        The root is in units of the `quantile` at which the test rejects.
        """
        self._climber.source = _HoldingShare(self._source, row, self._added[row], y, share)
        found = self._climber.run(
            self._off_the_boundary(start).parameters[None],
            _NEGLIGIBLE_GAIN / self._total,
            _MOST_STEPS,
        )
        table = found.parameters[0]
        statistic = 2 * self._total * (self._top - found.objective[0]) / scale
        if not 0 < statistic < math.inf:
            return table, 0.0 if statistic <= 0 else math.inf
        cosines = self._best_directions.T @ self._directions(table)
        turn = max(min(cosines.shape) - (cosines**2).sum(), 0)
        return table, statistic / math.sqrt(statistic + turn) / quantile

    @cached_property
    def _best_directions(self) -> Floats:
        return self._directions(self._fit.parameters)

    def _directions(self, table: Floats) -> Floats:
        """An orthonormal basis, with a row for each case, of the scores at these parameters."""
        scores = Information(self._off_the_boundary(table)).scores(self._sample)
        scores *= np.sqrt(self._sample.shares)[:, None]
        scores /= np.linalg.norm(scores, axis=0).clip(1e-100)
        values, axes = np.linalg.eigh(scores.T @ scores)
        return np.asarray(scores @ (axes[:, values > _FLAT] / np.sqrt(values[values > _FLAT])))

    def _off_the_boundary(self, table: Floats) -> Mixture:
        """A probability of 0 has no score, and EM could never raise it."""
        return replace(self._fit.mixture, parameters=table).nudged(_NUDGE)
