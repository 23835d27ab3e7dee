"""The bootstrap likelihood-ratio test of one model against a larger one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from pylod._support.checks import check_count
from pylod._support.jobs import map_tasks, spread_small_fits, task_seeds
from pylod._support.labels import listed
from pylod._support.messages import Argument, Message
from pylod._support.types import Floats, Seed
from pylod._support.warnings import warn
from pylod.analysis.fitting import (
    as_models,
    count_cases,
    fit_or_recipe,
    fitted_for_test,
    fixed_seed,
    recipe_in,
    shared_cases,
)
from pylod.analysis.linked_rows import in_sequences
from pylod.data.cases import Cases
from pylod.data.design import refuse_design
from pylod.data.questions import AsGiven
from pylod.data.schema import Schema
from pylod.labels.base import LabelModel
from pylod.mixture.distribution import Mixture
from pylod.mixture.doubts import doubts
from pylod.mixture.fit import Fit
from pylod.mixture.recipe import Recipe
from pylod.mixture.search import CONFIRMATIONS

MAX_SIMULATED_ANSWERS = 2**29  # cases × items, in each replicate
_MAX_REPLICATES = 10**6
_MORE_STARTS = 5  # times as many, where the larger model has fitted worse than the null model
_MOST_FAILURES = 0.05  # of the replicates
_LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest:
    """The result of `bootstrap_lrt`.

    Attributes
    ----------
    statistic : float
        Twice the total log-likelihood that the alternative gains over the null model.
    p_value : float
        (1 + replicates that reach the statistic) / (1 + replicates). It is NaN, and a warning
        says why, if the fits are too poor to tell.
    replicates : array
        The statistic in each simulated data set.
    """

    statistic: float
    p_value: float
    replicates: Floats

    def __repr__(self) -> str:
        n_replicates, p_value = len(self.replicates), f"{self.p_value:.3g}"
        floor = f", the least that {n_replicates:,} replicates can give"
        return (
            f"Bootstrap likelihood-ratio test: statistic {self.statistic:,.2f}, p = {p_value}"
            + (floor if is_at_floor(self) else f" from {n_replicates:,} replicates")
        )


def is_at_floor(test: LikelihoodRatioTest) -> bool:
    """Whether no replicate reached the statistic, so that the true p-value may be far lower."""
    return test.p_value * (1 + len(test.replicates)) < 1.5


def bootstrap_lrt(
    null: int | LabelModel,
    alternative: int | LabelModel,
    X: Any,
    sample_weight: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    n_replicates: int = 200,
    as_given: AsGiven = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LikelihoodRatioTest:
    """Test whether a larger model gains more likelihood than it would by chance.

    Each replicate is drawn from the fitted null model, with as many cases as X and the same
    gaps. Both models are then fitted to it with their own settings, from random starts;
    `n_init="auto"` stands for 20 there.

    Parameters
    ----------
    null, alternative : int, or SL, IL, CI, ICI or hidden Markov model
        The smaller and the larger model, given as for `compare_models`.
    n_replicates : int
        The smallest possible p-value is 1 / (n_replicates + 1).

    The other parameters are those of `compare_models`.

    Examples
    --------
    >>> import pylod
    >>> data = pylod.datasets.load_stouffer_toby()
    >>> X, counts = data.X, data.sample_weight
    >>> pylod.bootstrap_lrt(1, 2, X, counts, n_replicates=19, random_state=0).p_value
    0.05
    """
    check_count("n_replicates", n_replicates, 1, _MAX_REPLICATES)
    refuse_design(sample_weight, "the bootstrap test draws independent rows. Use vuong_lrt")
    seed = fixed_seed(random_state)
    entries = [fit_or_recipe(model) for model in as_models([null, alternative], seed, as_given)]
    X = in_sequences(entries, X, lengths)
    schema, cases = shared_cases(entries, X, sample_weight, as_given, takes_sequences=True)
    schema.roles.refuse_bag("the bootstrap test")
    is_series = cases.total > cases.weights.sum()  # One long series is enough to simulate.
    count_cases(
        cases, "the bootstrap test on these columns", 1 if is_series else 2, _most_cases(cases)
    )
    n_cells = round(cases.steps.total) * len(schema)
    n_workers, n_threads = spread_small_fits(recipe_in(entries[1]).n_threads, n_jobs, n_cells)
    small, large, statistic = nested_fits(entries, schema, cases)
    if fits_worse(small, large, cases, statistic):
        return LikelihoodRatioTest(statistic, np.nan, np.empty(0))
    slack = tie(small, large, cases)
    # Between maxima of nested likelihoods, only a search that has failed gives less than this.
    least = -slack if _maximises(small) and _maximises(large) else -np.inf
    gaps = in_whole_cases(small.mixture.blanked(cases))
    models = small.without_starts(), large.without_starts()
    replicate = partial(_persistent_replicate, *models, gaps, n_threads, least)
    seeds = task_seeds(seed, n_replicates)
    values = _sound_replicates(
        map_tasks(
            replicate, seeds, n_jobs=n_jobs, verbose=verbose, unit="replicate", n_threads=n_workers
        )
    )
    if (n_failed := int((values < least).sum())) > _MOST_FAILURES * len(values):
        _warn_of_worse_fit(f" in {n_failed:,} of {len(values):,} replicates")
        return LikelihoodRatioTest(statistic, np.nan, values)

    def tail(value: float) -> float:
        return (1 + int((values >= value - slack).sum())) / (1 + len(values))

    return LikelihoodRatioTest(
        statistic, firm_p_value(tail, statistic, small, large, cases), values
    )


def fits_worse(small: Fit, large: Fit, cases: Cases, statistic: float) -> bool:
    """Whether the larger model fits worse, which leaves no p-value. If so, a warning says it."""
    is_worse = statistic < -tie(small, large, cases)
    if is_worse:
        _warn_of_worse_fit("")
    return is_worse


def firm_p_value(
    tail: Callable[[float], float], statistic: float, small: Fit, large: Fit, cases: Cases
) -> float:
    """`tail(statistic)`, or NaN if a longer search could well turn the verdict at 5%."""
    lowest, highest = (
        statistic - _within_reach(small, cases),
        statistic + _within_reach(large, cases),
    )
    if lowest < highest and tail(highest) <= _LEVEL < tail(lowest):
        text = (
            "there is no p-value: a best fit was not confirmed, and a slightly better one would "
            "turn the verdict. Set "
        )
        warn(Message(text, Argument("n_init"), " to several hundred"), ConvergenceWarning)
        return np.nan
    return tail(statistic)


def _within_reach(fit: Fit, cases: Cases) -> float:
    """Twice the log-likelihood that an unconfirmed search may have missed.

    It is taken to be as much as lies between the best few starts, which should have agreed.
    """
    if not (fit.starts and fit.starts.search) or fit.starts.search.is_confirmed:
        return 0.0
    standing = fit.starts.standing(fit.structure)
    best = np.sort(standing[np.isfinite(standing)])[-CONFIRMATIONS:]
    return 2 * cases.total * float(np.ptp(best))


def _warn_of_worse_fit(where: str) -> None:
    text = f"there is no p-value: the larger model fits worse than the null model{where}. Raise "
    warn(Message(text, Argument("n_init"), ", or check that they are nested"), ConvergenceWarning)


def _maximises(fit: Fit) -> bool:
    return fit.recipe.is_em and not fit.recipe.smoothing


def nested_fits(
    entries: list[Fit | Recipe], schema: Schema, cases: Cases
) -> tuple[Fit, Fit, float]:
    """The null model and the alternative, checked, and twice the log-likelihood between them."""
    small, large = fitted_for_test(entries, schema, cases)
    n_small, n_large = small.structure.n_parameters, large.structure.n_parameters
    if n_small >= n_large:
        raise ValueError(
            f"the null model must be the smaller one, but it has {n_small:,} "
            f"parameters and the alternative has {n_large:,}"
        )
    _check_nested_items(small, large)
    _check_nested_moves(small, large)
    for doubt in doubts(small, cases) + doubts(large, cases):
        warn(doubt, ConvergenceWarning)
    statistic = _statistic(small, large, cases)
    if not np.isfinite(statistic):
        raise ValueError("a model rules out some rows of X: the test needs models fitted to X")
    return small, large, statistic


def _check_nested_items(small: Fit, large: Fit) -> None:
    if (small.variances, large.variances) == ("free", "equal") and small.structure.n_classes > 1:
        text = "only the null model has free variances, so the two are not nested: set "
        raise ValueError(Message(text, Argument("variances")))
    wider = [set(group.titles) for group in large.structure.groups]
    for group in small.structure.groups:
        if not any(map(set(group.titles).issubset, wider)):
            text = f"only the null model relates {listed(group.titles)}, so the two are not "
            raise ValueError(Message(text + "nested: set ", Argument("dependent")))


def _check_nested_moves(small: Fit, large: Fit) -> None:
    wide, narrow = large.structure.linkage.allowed, small.structure.linkage.allowed
    if wide is None or small.structure.n_classes != len(wide):
        return
    if (~wide & (True if narrow is None else narrow)).any():
        text = "only the null model allows some moves, so the two are not nested: set "
        raise ValueError(Message(text, Argument("allowed")))


def tie(small: Fit, large: Fit, cases: Cases) -> float:
    """How far the statistic may be from zero for fits that reach the same likelihood."""
    return 2 * cases.total * max(10 * small.recipe.tol, 10 * large.recipe.tol, 1e-7)


def _most_cases(cases: Cases) -> int:
    return MAX_SIMULATED_ANSWERS * len(cases) // (cases.codes.size + cases.values.size)


def draws_like(mixture: Mixture, cases: Cases, n_draws: int) -> Cases:
    """A fixed series of draws from the model, with the gaps and covariates of these cases."""
    gaps = in_whole_cases(mixture.blanked(cases.reweighted(cases.shares * n_draws)))
    return mixture.simulate(gaps, np.random.default_rng(0))


def in_whole_cases(cases: Cases) -> Cases:
    """Rounds the weights to whole numbers, in a way that keeps their sum."""
    total = cases.weights.sum()
    ends = np.rint((cases.weights / total).cumsum() * round(total))
    return cases.reweighted(np.diff(ends, prepend=0))


def _sound_replicates(replicates: list[float | None]) -> Floats:
    """Leaves out the replicates that are None, because their fit collapsed."""
    sound = [replicate for replicate in replicates if replicate is not None]
    if len(sound) < len(replicates):
        n_lost = len(replicates) - len(sound)
        text = f"the fit collapsed in {n_lost:,} of {len(replicates):,} replicates"
        if len(sound) < max(len(replicates) / 2, 2):
            raise ValueError(f"{text}: the model has more classes than these data can support")
        warn(f"{text}, which are left out", ConvergenceWarning)
    return np.array(sound)


def _persistent_replicate(
    null: Fit, alternative: Fit, gaps: Cases, n_threads: int, least: float, seed: int
) -> float | None:
    """A replicate, whose larger model gets more starts if the statistic is below `least`."""
    value = _replicate(null, alternative, gaps, n_threads, seed)
    if value is None or value >= least:
        return value
    recipe = replace(alternative.recipe, n_init=_MORE_STARTS * alternative.recipe.n_first_starts)
    again = _replicate(null, replace(alternative, recipe=recipe), gaps, n_threads, seed)
    return value if again is None else max(value, again)


def _replicate(null: Fit, alternative: Fit, gaps: Cases, n_threads: int, seed: int) -> float | None:
    rng = np.random.default_rng(seed)
    cases = null.mixture.simulate(gaps, rng)
    settings = {"init": "random", "random_state": rng, "n_threads": n_threads}
    small, large = (
        Fit.to(fit.recipe.replicated(**settings), null.schema, cases) for fit in (null, alternative)
    )
    if small.collapse or large.collapse:
        return None
    return 2 * cases.total * (large.log_likelihood - small.log_likelihood)


def _statistic(null: Fit, alternative: Fit, cases: Cases) -> float:
    small, large = (cases.mean(fit.mixture.log_likelihood(cases)) for fit in (null, alternative))
    return 2 * cases.total * (large - small)
